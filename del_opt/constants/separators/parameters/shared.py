"""Single lifts where θ sets one half of every law, the rewards or the transitions, and the other half is free.

A step u in θ raises the pair j by s_j·u, and the pair's own free half makes up the rest of its gap, at the cost
c_j(t) = K_inf(j; t). No other free half need move, so the least information against j is

    f_j(η) = min over u of   Σ_i η(i) KL_i(u) + η(j) c_j(δ_j − s_j·u).
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from del_opt._support.arrays import Floats, Ints, entry_rows, totals_by
from del_opt.constants.separators.parameters.lifts import OFF_THE_EDGE, nearest_in, rounding_margins, step_margin
from del_opt.divergences.k_inf import Lifted, k_inf
from del_opt.divergences.laws import Laws
from del_opt.divergences.witness import Witness
from del_opt.formulations.directions import Directions
from del_opt.formulations.question import Question
from del_opt.formulations.tilted import witness_of_lifts
from del_opt.model.validation import FLOAT64
from del_opt.solvers.centres import Least, Objective

_TANGENTS = 40
_LONGEST_JUMP = 4.0  # in logits
_LOGITS = 25.0  # How near a tangent may come to either end of its range.


class SharedStep(NamedTuple):
    lifts: "SharedLifts"
    number: int
    step: Floats
    rise: float
    """The own half's part of the lift."""

    @property
    def lifted(self) -> int:
        return int(self.lifts.pairs[self.number])

    def witness(self, lifted: int) -> Witness:
        own = self.lifts.own
        pairs = np.array([lifted])
        tilt = self.lifts.own_costs(np.array([self.number]), np.array([self.rise]))
        alone = witness_of_lifts(own, own.targets.bias, lifted, pairs, tilt) if self.rise > 0 else None
        if alone is not None and not self.step.any():
            return alone
        moved = self.lifts.directions.witness(self.step, lifted)
        if alone is None:
            return moved

        is_own = moved.pairs == lifted
        if own.structure.freedom.rewards:
            return replace(moved, rows=moved.sparse_rows, means=np.where(is_own, alone.means, moved.means))
        rows = sparse.vstack([alone.sparse_rows, moved.sparse_rows], format="csr")
        return replace(moved, rows=rows[np.where(is_own, 0, 1 + np.arange(len(is_own)))])


class SharedLifts:
    """The pairs that can pass their targets. Each array has one entry, or row, for each of them."""

    def __init__(self, question: Question, directions: Directions, among: Ints | None = None) -> None:
        self.question = question
        self.directions = directions
        self.own = question.with_theta_known
        targets = self.own.targets
        rounding = targets.rounding
        pairs = question.liftable if among is None else among
        slopes = directions.lift_slopes(targets.bias)[pairs]
        gaps = targets.lifts[pairs]
        ceilings = _ceilings(targets.laws, targets.bias)[pairs]

        can_pass = np.isfinite(targets.own_lifts_of(pairs).cost)
        starts = np.tile(directions.polytope.centre, (len(pairs), 1))
        helped = np.flatnonzero(~can_pass & slopes.any(axis=1))
        needs = np.maximum(gaps - ceilings, 0) + rounding.tolerances[pairs] + rounding.gap_errors[pairs]
        can_pass[helped], starts[helped] = directions.polytope.beyond(
            slopes[helped] / needs[helped, None], np.full(len(helped), 256 * FLOAT64)
        )

        self.pairs = pairs[can_pass]
        self.slopes = slopes[can_pass]
        self.gaps = gaps[can_pass]
        self.ceilings = ceilings[can_pass]
        self.starts = starts[can_pass]
        self.alone = targets.own_lifts_of(self.pairs)
        """The lift with no step. Its cost is inf where the pair needs one."""
        self.sure_gaps = self.gaps * (1 + 1e-13) + rounding_margins(question, self.pairs)

    def __len__(self) -> int:
        return len(self.pairs)

    @cached_property
    def floor(self) -> Floats:
        """Flat rates that notice every step, at a cost of 1."""
        return self.directions.noticing_rates(self.question.gaps)

    def own_costs(self, numbers: Ints, rises: Floats) -> Lifted:
        targets = self.own.targets
        return k_inf(targets.laws, targets.bias, self.pairs[numbers], rises)

    def strict(self, numbers: Ints, rises: Floats) -> tuple[Floats, Floats]:
        """These own rises, each with a billionth more of its cost, which outlasts a tilt's rounding; and the costs."""
        found = self.own_costs(numbers, rises)
        is_tilted = np.isfinite(found.cost) & (found.multiplier > 0)
        rises = rises + np.divide(1e-9 * found.cost, found.multiplier, out=np.zeros(len(rises)), where=is_tilted)
        return rises, self.own_costs(numbers, rises).cost

    def nearest(self, rates: Floats, numbers: Ints, accuracy: float, enough: float = np.inf) -> Least:
        """Two ends for f_j, given flat rates.

        With a tangent in place of c_j, the least value is a lower end. It is f_j itself if the own part of the lift
        is then where the tangent touches, and that point is searched for.
        """
        objective = self.directions.objective(rates)
        own_rates = rates[self.pairs[numbers]]
        best = Least(np.zeros(len(numbers)), np.full(len(numbers), np.inf), self.starts[numbers])
        search = _Touching(np.minimum(self.gaps, self.ceilings)[numbers], np.isfinite(self.alone.cost[numbers]))
        live = np.arange(len(numbers))
        for _ in range(_TANGENTS):
            if not len(live):
                break
            at = numbers[live]
            lowers, steps = self._under_tangents(objective, at, own_rates[live], search.points[live], accuracy, enough)
            rises = self.gaps[at] - (self.slopes[at] * steps).sum(axis=1)
            costs = self.own_costs(at, rises).cost
            with np.errstate(invalid="ignore"):
                uppers = np.where(np.isinf(costs), np.inf, _values(objective, steps) + own_rates[live] * costs)
            uppers[lowers >= enough] = np.inf  # Such a step need not be in the polytope.

            improves = uppers < best.uppers[live]
            best.uppers[live[improves]] = uppers[improves]
            best.steps[live[improves]] = steps[improves]
            best.lowers[live] = np.fmax(best.lowers[live], lowers)
            can_move = search.learn(live, rises)
            live = live[can_move & (best.lowers[live] < np.minimum(enough, (1 - accuracy) * best.uppers[live]))]
        return best._replace(lowers=np.minimum(best.lowers, best.uppers))

    def _under_tangents(
        self, objective: Objective, numbers: Ints, own_rates: Floats, points: Floats, accuracy: float, enough: float
    ) -> tuple[Floats, Floats]:
        """The tangent is 0 up to a free rise, and then has a price. One more coordinate holds what is paid for it."""
        touched = self.own_costs(numbers, points)
        has_tangent = np.isfinite(touched.cost) & (touched.multiplier > 0) & (own_rates > 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            free = np.where(has_tangent, points - touched.cost / touched.multiplier, self.ceilings[numbers])
            rise_per_cost = np.where(has_tangent, 1 / (own_rates * touched.multiplier), 0)
        needs = self.gaps[numbers] - free
        posed = np.flatnonzero(needs > 0)

        normals = np.column_stack([self.slopes[numbers], rise_per_cost])[posed] / needs[posed, None]
        starts = self.starts[numbers[posed]]
        shortfalls = np.maximum(1 - (normals[:, :-1] * starts).sum(axis=1), 0)
        paid = 1e-3 + 2 * shortfalls / np.where(normals[:, -1] > 0, normals[:, -1], np.inf)
        polytope = self.directions.polytope
        found = nearest_in(
            polytope, _with_cost(objective), normals, np.column_stack([starts, paid]), accuracy / 8, enough
        )

        lowers = np.zeros(len(numbers))
        steps = np.zeros(self.slopes[numbers].shape)
        lowers[posed] = found.lowers
        steps[posed] = found.steps[:, :-1]
        return lowers, steps

    def cut(self, number: int, step: Floats) -> tuple[SharedStep, Floats] | None:
        """The MDP near `step` that passes the target beyond doubt, and its KL at each suboptimal pair; or None."""
        slopes = self.slopes[number]
        step = step * (OFF_THE_EDGE if slopes.any() else 0)
        gap = self.sure_gaps[number]
        if slopes.any():
            gap += step_margin(self.question, gap, step)
        needed = gap - self.ceilings[number] * (1 - 1e-12)
        height = slopes @ step
        if height < needed:
            top = slopes @ self.starts[number]
            if top <= needed:
                return None
            step = step + (needed - height) / (top - height) * (self.starts[number] - step)
        rise = max(gap - slopes @ step, 0.0) if self.ceilings[number] > 0 else 0.0
        (rise,), (cost,) = self.strict(np.array([number]), np.array([rise]))
        row = self.directions.divergences(step)
        row[self.pairs[number]] += cost
        if not np.isfinite(row).all():
            return None
        return SharedStep(self, number, step, rise), row[self.question.suboptimal]


class _Touching:
    """For each lift, the search for the point of tangency. A tangent at a greater point leads to a smaller rise."""

    def __init__(self, ends: Floats, can_reach: np.ndarray) -> None:
        self.ends = ends
        self.points = ends * np.where(can_reach, 1, 0.99)
        self._sides = ends * special.expit([[-_LOGITS], [_LOGITS]])
        self._misses = np.full(self._sides.shape, np.nan)
        self._bisects = True

    def learn(self, live: Ints, rises: Floats) -> np.ndarray:
        """Move these lifts' points, by secants and bisections in turn, and return which of them did move."""
        points = self.points[live]
        side = (rises <= points).astype(int)
        self._sides[side, live] = points
        self._misses[side, live] = rises - points
        low, high = self._sides[:, live]
        short, over = self._misses[:, live]
        ends = self.ends[live]
        with np.errstate(divide="ignore", invalid="ignore"):
            secants = np.where(np.isnan(short + over), rises, low + (high - low) * short / (short - over))
            logits = special.logit(np.array([low, high]) / ends).clip(-_LOGITS, _LOGITS)
            last = special.logit(points / ends).clip(-_LOGITS, _LOGITS)
        middles = logits.mean(axis=0).clip(last - _LONGEST_JUMP, last + _LONGEST_JUMP)
        self._bisects = not self._bisects
        is_inside = (secants > low) & (secants < high) & (not self._bisects)
        self.points[live] = np.where(is_inside, secants, ends * special.expit(middles))
        return (high - low > 1e-14 * ends) & (np.abs(rises - points) > 1e-7 * np.minimum(points, ends - points))


def _with_cost(objective: Objective) -> Objective:
    """The objective plus one more coordinate, which is not negative: kl(0, z) = z."""
    slopes = np.pad(objective.slopes, ((0, 1), (0, 1)))
    slopes[-1, -1] = 1
    weights = np.append(objective.weights, 1)
    return Objective(weights, np.append(objective.offsets, 0), slopes, np.pad(objective.quadratic, (0, 1)))


def _values(objective: Objective, steps: Floats) -> Floats:
    return np.array([objective.value(step) for step in steps])


def _ceilings(laws: Laws, bias: Floats) -> Floats:
    """The most by which each pair's free half can lift it."""
    if not laws.freedom.transitions:
        return np.where(laws.free_rewards, laws.reward_model.high - laws.means, 0)
    owners = entry_rows(laws.rows.indptr)
    chances = laws.free_chances()
    depths = np.where(chances > 0, laws.tops(bias)[owners] - bias[laws.rows.next_states], 0)
    return totals_by(owners, chances * depths, len(laws.means))
