"""The nearest MDP that lifts each pair above its target, kept from one query to the next."""

from functools import cached_property

import numpy as np

from del_opt._support.arrays import Floats, Ints, totals_by
from del_opt._support.budget import Budget
from del_opt.constants.separators.tables.batches import Batch, TableLifts
from del_opt.constants.separators.tables.changes import Changes, changes_of, written_out_errors
from del_opt.constants.separators.tables.descent import Descent, Goals, Nearest, Point
from del_opt.divergences.box_tilts import Box
from del_opt.structures.products import products
from del_opt.structures.tables import Rates


class SingleLiftGoals(Goals):
    def __init__(self, lifts: TableLifts, batch: Batch, margins: Floats) -> None:
        self.batch = batch
        self.margins = margins
        self.tables = lifts.tables
        self.rows = batch.rows
        self.groups, self.own = lifts.tables.reward_groups(batch.pairs)
        self.needs = batch.needs
        self.work = 0.01 * len(batch.rises)

    def rises(self, point: Point, places: Ints) -> Floats:
        rises = self.batch.rises[:, places]
        for slot, size in self.batch.axes:
            rises = _mean(rises, point.laws[:size, slot])
        of_rewards = self.own[:, places] * (point.means - self.tables.rewards.means[self.groups[:, places]])
        return rises[0] + of_rewards.sum(axis=0) - self.margins[places]

    def slopes(self, point: Point, places: Ints) -> Point:
        axes = self.batch.axes
        later = [np.ones((1, len(places)))]  # the law of the axes after each, from the last
        for slot, size in axes[:0:-1]:
            later.append((point.laws[:size, slot, None] * later[-1]).reshape(-1, len(places)))
        slopes = np.zeros(point.laws.shape)
        rises = self.batch.rises[:, places]
        for slot, size in axes:
            slopes[:size, slot] += np.einsum("vlp,lp->vp", rises.reshape(size, -1, len(places)), later.pop())
            rises = _mean(rises, point.laws[:size, slot])
        return Point(slopes, self.own[:, places])

    def best_corners(self, places: Ints) -> Point:
        """The laws that are sure of the values with the greatest rise."""
        rises = self.batch.rises[:, places].copy()
        before = 1
        for slot, size in self.batch.axes:
            is_shut = ~self.tables.is_open[self.rows[slot, places], :size].T[:, None]
            rises = np.where(is_shut, -np.inf, rises.reshape(before, size, -1, len(places)))
            before *= size
        values = np.unravel_index(rises.reshape(-1, len(places)).argmax(axis=0), [size for _, size in self.batch.axes])
        corners = self.origin().at(places)
        corners.laws[:] = 0
        for (slot, _), value in zip(self.batch.axes, values, strict=True):
            corners.laws[value, slot, np.arange(len(places))] += 1 / self.batch.slots[slot].uses
        return corners


def _mean(tensor: Floats, law: Floats) -> Floats:
    """Over its first axis."""
    return np.einsum("vlp,vp->lp", tensor.reshape(len(law), -1, law.shape[1]), law)


class NearestLifts:
    """Those of one batch."""

    def __init__(self, lifts: TableLifts, batch: Batch) -> None:
        self.lifts = lifts
        self.batch = batch
        self.goals = SingleLiftGoals(lifts, batch, _margins(lifts, batch))
        self.nearest = Nearest.none(self.goals)
        self._searched_at = np.full((len(batch.rows) + len(self.goals.groups), len(batch)), np.inf)
        """The rates of each lift's rows and groups when it was last searched for."""
        self._found = np.zeros(len(batch))
        """The information then."""

    def update(self, rates: Rates, enough: float, accuracy: float, budget: Budget) -> None:
        """Search again for the lifts against which `rates` may give less than `enough`."""
        goals = self.goals
        nearest = self.nearest
        nearest.reweigh(goals, rates)

        # The least information is concave and homogeneous in the rates.
        own = np.vstack([rates.rows[goals.rows], rates.groups[goals.groups]])
        matters = np.vstack([goals.rows >= 0, goals.tables.rewards.is_free[goals.groups]]) & (self._searched_at > 0)
        shrinkage = np.divide(own, self._searched_at, out=np.full(own.shape, np.inf), where=matters).min(axis=0)
        with np.errstate(invalid="ignore"):
            at_least = self._found * shrinkage
        due = np.flatnonzero((at_least < enough) & (at_least < nearest.information * (1 - accuracy)))
        if not len(due):
            return
        descent = Descent(goals, rates, accuracy, budget)
        is_convex = len(self.batch.axes) <= 1
        descent.improve(nearest, due, nearest.point.at(due), *([1] if is_convex else []))
        lost = due[np.isinf(nearest.information[due])]
        if len(lost) and not is_convex:
            descent.improve(nearest, lost, goals.best_corners(lost))
        self._searched_at[:, due] = own[:, due]
        self._found[due] = nearest.information[due]

    def forget(self) -> None:
        """Have the next update search for every lift."""
        self._found[:] = 0

    def search_boxes(self, places: Ints, box: Box, rates: Rates, accuracy: float, budget: Budget) -> None:
        """Search within these boxes of the lifts at `places`, which may repeat, and then freely from what is found."""
        goals = SingleLiftGoals(self.lifts, self.batch.at(places), self.goals.margins[places])
        found = Nearest.none(goals)._replace(prices=self.nearest.prices[places])
        widths = box.high - box.low
        centres = box.low + widths * (1 - box.low.sum(axis=0)) / np.maximum(widths.sum(axis=0), 1e-300)
        every = np.arange(len(places))
        Descent(goals, rates, accuracy, budget, box).improve(found, every, found.point._replace(laws=centres), 2)
        reached = np.isfinite(found.information)
        start = found.point._replace(laws=np.where(reached, found.point.laws, centres)).copy()
        Descent(goals, rates, accuracy, budget).improve(found, every, start)
        for at in np.argsort(found.information).tolist():
            if found.information[at] < self.nearest.information[places[at]]:
                self.nearest.put(places[[at]], found.at(np.array([at])))
                self._found[places[at]] = 0

    def violated(self, enough: float, rates: Rates, needed: float) -> Ints:
        """The lifts that had less than `enough`, and to which `rates` give less than is `needed`.

        Of those with the same rows and rewards, only the weakest is listed.
        """
        goals = self.goals
        places = np.flatnonzero(self.nearest.information < enough)
        places = places[goals.information(self.nearest.point.at(places), places, rates) < needed]
        places = places[np.argsort(self.nearest.information[places], kind="stable")]
        own_groups = (goals.own[:, places] * (1 + goals.groups[:, places])).sum(axis=0)
        kinds = np.vstack([np.sort(goals.rows[:, places], axis=0), own_groups])
        return places[np.unique(kinds, axis=1, return_index=True)[1]]

    @cached_property
    def cut_sizes(self) -> Ints:
        """About how many entries each lift's cut has."""
        users = self.goals.tables.users
        return np.minimum(np.diff(users.indptr)[self.goals.rows].sum(axis=0) + len(self.goals.groups), users.shape[1])

    def by_rewards_alone(self) -> list[Changes]:
        """The lifts that leave the tables as they are."""
        goals = self.goals
        if goals.tables.rewards.span is not None:
            return []
        origin = goals.origin()
        lifted = origin._replace(means=origin.means + goals.needs + 2 * goals.margins)
        places = np.flatnonzero(goals.own[0] * (lifted.means[0] < goals.tables.mdp.reward_model.high))
        return changes_of(goals, lifted, places, self.batch.pairs[places])

    def changes(self, places: Ints) -> list[Changes]:
        return changes_of(self.goals, self.nearest.point, places, self.batch.pairs[places])


def noticing(rates: Floats, gaps: Floats, share: float) -> Floats:
    """The flat rates of the pairs that have a gap, with this share of their cost spread over all of those besides."""
    pairs = np.flatnonzero((gaps > 0) & np.isfinite(gaps))
    spare = share * (rates[pairs] @ gaps[pairs]) or gaps[pairs].sum()
    return totals_by(pairs, rates[pairs] + spare / len(pairs) / gaps[pairs], len(rates))


def _margins(lifts: TableLifts, batch: Batch) -> Floats:
    """What a witness must rise by beyond the least gap, to pass its target for certain once it is written out."""
    question = lifts.question
    mdp = question.mdp
    pairs = batch.pairs
    factoring = lifts.tables.factoring
    misfits = np.zeros(len(pairs))  # φ is a product only to its precision.
    for block in factoring.in_blocks(np.arange(len(pairs) if batch.slots else 0)):
        own = pairs[block]
        apart = products(lifts.tables.chances[factoring.labels[own]], factoring.sizes) - factoring.shown(
            mdp.kernel, own
        )
        steps = lifts.heights[factoring.layers[own]] - question.plan.heights[own // mdp.n_actions, None]
        misfits[block] = np.abs((apart * steps).sum(axis=1))
    written_out = written_out_errors(lifts.tables, question.plan.span)
    return 2 * question.rounding.gap_errors[pairs] + 1e-10 * batch.needs + misfits + written_out[pairs]
