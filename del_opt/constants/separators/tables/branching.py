"""Branch and bound on boxes of table rows, which proves what rates give against each single lift."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.budget import Budget
from del_opt._support.cutoff import check_time
from del_opt.constants.engine.branch_and_bound import Branching, Node, Tree, branch_and_bound
from del_opt.constants.separators.tables.bounds import Relaxation
from del_opt.constants.separators.tables.lifts import NearestLifts, noticing
from del_opt.constants.separators.tables.prices import search_prices
from del_opt.divergences.box_tilts import Box, box_around
from del_opt.structures.tables import Rates

_ENTRIES_AT_ONCE = 2**17
_SEARCHED_LEAVES = 24
_NO_SPLIT = -1


@dataclass(eq=False, slots=True)
class Cell:
    """A box of one lift's rows."""

    owner: NearestLifts
    place: int
    box: Box
    price: float
    bound: float | None = None
    split: int = _NO_SPLIT
    """The place of the chance that is best split."""


class TableBranching(Branching[Cell]):
    """Information is measured in a `unit` for each lift, and the level that is to be proved is at most 1."""

    at_once = 256

    def __init__(
        self, rates: Rates, units: dict[NearestLifts, Floats], accuracy: float, budget: Budget, level: float = 1.0
    ) -> None:
        self.rates = rates
        self.units = units
        self.accuracy = accuracy
        self.budget = budget
        self.level = level
        self.root_prices: dict[NearestLifts, Floats] = {}
        """Those that gave the bounds of the first boxes."""
        self.tree = Tree(cell for owner in units for cell in self._short_roots(owner))

    @property
    def proved(self) -> float:
        return max(0.0, min(1.0, self.tree.bound))

    def run(self, positive: Rates, slack: float, may_lower: bool = True) -> None:
        """Between stages, search the worst boxes at the `positive` rates. A nearer MDP lowers the level."""
        for leaf in self.tree.leaves:
            leaf.bound = self.bound(leaf.box)
        splits = 2 * len(self.tree.leaves) + 16
        while self.tree.bound < self.level and not self.budget.is_spent:
            before = len(self.tree.leaves)
            short = branch_and_bound(self.tree, self, self.budget, splits)
            for leaf in self.tree.leaves:  # A search that is stopped at once forgets them.
                leaf.bound = self.bound(leaf.box)
            worst = sorted(short, key=lambda leaf: leaf.bound)[:_SEARCHED_LEAVES]
            for owner, cells in _by_owner([leaf.box for leaf in worst if leaf.bound < self.level]):
                owner.search_boxes(*_stacked(cells), positive, self.accuracy, self.budget)
                places = _stacked(cells)[0]
                information = owner.goals.information(owner.nearest.point.at(places), places, self.rates)
                ratios = (information / self.units[owner][places])[np.isfinite(owner.nearest.information[places])]
                if ratios.min(initial=np.inf) * (1 - slack / 2) < self.level:
                    self.level = min(self.level, float(ratios.min()) * (1 - slack))
                    if not may_lower:
                        return
            if len(self.tree.leaves) == before:
                return
            splits *= 3

    def bound(self, box: Cell) -> float:
        assert box.bound is not None
        return box.bound

    def prepare(self, boxes: list[Cell]) -> None:
        for owner, cells in _by_owner([cell for cell in boxes if cell.bound is None]):
            guesses = np.array([cell.price for cell in cells])
            for cell, *found in zip(cells, *self._bounded(owner, *_stacked(cells), guesses), strict=True):
                cell.bound, cell.price, cell.split = found

    def branch(self, leaf: Node[Cell]) -> list[Cell]:
        cell = leaf.box
        if cell.split == _NO_SPLIT:
            return []
        self.budget.spend(150)
        leaf.split = (cell.split, float(cell.box.low.flat[cell.split] + cell.box.high.flat[cell.split]) / 2)
        return [Cell(cell.owner, cell.place, half, cell.price) for half in cell.box.halves(*leaf.split)]

    def _short_roots(self, owner: NearestLifts) -> Iterator[Cell]:
        batch = owner.batch
        tables = owner.lifts.tables
        units = self.units[owner]
        self.budget.spend(600 + batch.rows.size)
        box = box_around(
            tables.chances.T[:, batch.rows], tables.is_open.T[:, batch.rows], self.rates.rows[batch.rows] / units
        )
        nearest = owner.nearest
        guesses = nearest.prices / np.where(np.isfinite(nearest.information), nearest.information, 1)
        bounds, prices, splits = self._bounded(owner, np.arange(len(batch)), box, guesses)
        self.root_prices[owner] = prices
        for place in np.flatnonzero(bounds < self.level).tolist():
            yield Cell(owner, place, box.at(place), prices[place], bounds[place], splits[place])

    def _bounded(self, owner: NearestLifts, places: Ints, box: Box, guesses: Floats) -> tuple[Floats, Floats, Ints]:
        """The best bound that some prices give for each box, that price, and where to split it."""
        check_time()
        batch = owner.batch.at(places)
        shares = owner.nearest.shares[:, places]
        relaxed = Relaxation.of(owner.lifts, batch, box, self.rates, self.units[owner][places], shares)
        bounds = np.where(relaxed.cannot_pass(), np.inf, -np.inf)
        best = guesses.copy()
        possible = np.flatnonzero(bounds < 0)
        each = 0.06 * len(batch.rises) * box.low.shape[0] + 0.2 * len(relaxed.means)
        self.budget.spend(300 + len(places) * (5 + each))

        def ratios(prices: Floats, active: Ints) -> tuple[Floats, Floats]:
            own = possible[active]
            self.budget.spend(100 + 100 * box.low[..., 0].size + len(own) * each)
            found, rises = relaxed.at(own).bounds(prices)
            is_better = found > bounds[own]
            bounds[own[is_better]] = found[is_better]
            best[own[is_better]] = prices[is_better]
            return np.where(found >= self.level, np.nan, rises / batch.needs[own]), prices * batch.needs[own]

        search_prices(ratios, guesses[possible], self.accuracy**0.5 / 4)
        short = np.flatnonzero(bounds < self.level)
        splits = np.full(len(places), _NO_SPLIT)
        if len(short) and len(batch.axes) > 1:
            splits[short] = _best_splits(relaxed.at(short), box.at(short))
        return np.maximum(bounds, 0), best, splits


def settled(
    batches: list[NearestLifts], rates: Floats, enough: float, tol: float, budget: Budget
) -> dict[NearestLifts, tuple[Floats, Floats]]:
    """Two ends for the information that flat `rates` give against each lift. The lower stops at `enough`."""
    if not batches:
        return {}
    lifts = batches[0].lifts
    own = lifts.tables.rates(rates)
    positive = lifts.tables.rates(noticing(rates, lifts.question.gaps, tol / 100))

    def most(batch: NearestLifts) -> Floats:
        found = batch.goals.information(batch.nearest.point, np.arange(len(batch.batch)), own)
        return np.where(np.isfinite(batch.nearest.information), found, np.inf)

    for batch in batches:
        batch.update(positive, np.inf, tol / 50, budget)
    while True:
        units = {batch: np.clip(most(batch) * (1 - tol / 2), 1e-100, min(enough, 1e100)) for batch in batches}
        branching = TableBranching(own, units, tol / 20, budget)
        branching.run(positive, tol / 2, may_lower=False)
        if branching.level in (0, 1) or budget.is_spent:
            break
    least = {batch: units[batch] * (units[batch] > 1e-100) for batch in batches}
    for leaf in branching.tree.leaves:
        owner = leaf.box.owner
        place = leaf.box.place
        least[owner][place] = min(least[owner][place], leaf.bound * units[owner][place])
    return {batch: (least[batch], most(batch)) for batch in batches}


def _best_splits(relaxed: Relaxation, box: Box) -> Ints:
    """The widest chance of the row that interacts most with itself and with those that are taken out before it."""
    batch = relaxed.batch
    count = len(batch)
    widths = box.high - box.low
    centres = widths / np.maximum(widths.sum(axis=0), 1e-300)
    tensor = relaxed.corners.reshape(*(size for _, size in batch.axes), count)
    weights = np.ones(count)
    laws = []
    for axis, (slot, size) in enumerate(batch.axes):
        laws.append(centres[:size, slot].reshape(size, *[1] * (len(batch.axes) - axis - 1), count))
        weights = weights * laws[-1]

    losses = np.zeros(widths.shape[1:])
    without_earlier = tensor
    for axis, (slot, _) in enumerate(batch.axes):
        mixed = tensor - without_earlier
        mixed = mixed - (laws[axis] * mixed).sum(axis=axis, keepdims=True)
        losses[slot] += (weights * np.square(mixed)).reshape(-1, count).sum(axis=0)
        without_earlier = (laws[axis] * without_earlier).sum(axis=axis, keepdims=True)
    slots = losses.argmax(axis=0)
    own_widths = widths[:, slots, np.arange(count)]
    is_worth_it = (losses.max(axis=0) > np.square(1e-13 * batch.needs)) & (own_widths.max(axis=0) > 1e-14)
    return np.where(is_worth_it, own_widths.argmax(axis=0) * widths.shape[1] + slots, _NO_SPLIT)


def _by_owner(cells: list[Cell]) -> Iterator[tuple[NearestLifts, list[Cell]]]:
    groups = defaultdict(list)
    for cell in cells:
        groups[cell.owner].append(cell)
    for owner, own in groups.items():
        step = 1 + _ENTRIES_AT_ONCE // (len(owner.batch.rises) + len(owner.goals.groups))
        for start in range(0, len(own), step):
            yield owner, own[start : start + step]


def _stacked(cells: list[Cell]) -> tuple[Ints, Box]:
    sides = zip(*(cell.box for cell in cells), strict=True)
    return np.array([cell.place for cell in cells]), Box(*(np.stack(side, axis=-1) for side in sides))
