"""The information against each lift under factored dynamics: the least bound over the leaves of a tree of boxes.

The first box holds every choice of rows that gives an information of at most 1, and each split covers its box.
"""

from collections.abc import Iterator

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt.constants.proofs.multipliers import TableTrees
from del_opt.constants.proofs.setting import Setting
from del_opt.constants.proofs.shapes import below, require, table
from del_opt.constants.proofs.table_bounds import Lift, lift_of, of_rewards, of_rows
from del_opt.divergences.box_tilts import GREATEST_RATE, Box, box_around
from del_opt.episodic.factored_structure import tables_of

_ENTRIES_AT_ONCE = 2**18


def by_tables(setting: Setting, rates: Floats, pairs: Ints, proof: TableTrees) -> Floats:
    """A lower estimate of f_j for each of `pairs`. What one region shows of a row is not known in another."""
    tables = tables_of(setting.mdp, setting.structure, setting.gaps == 0)
    shown = np.zeros(len(pairs))
    if tables.regions.max() > 0:
        return shown
    own_rates = tables.rates(rates)
    row_rates = np.minimum(own_rates.rows, GREATEST_RATE)
    first_boxes = box_around(tables.chances.T, tables.is_open.T, row_rates)
    span = tables.rewards.span
    suggested = table(proof.shares, len(proof.pairs), 0 if span is None else len(span))
    trees = dict(zip(proof.pairs.tolist(), zip(_trees(proof), suggested, strict=True), strict=True))

    def least_bound(lift: Lift, entries: range, shares: Floats) -> float:
        groups, shares = tables.reward_shares(np.array([lift.pair]), own_rates, shares[:, None])
        rewards = (setting.mdp.reward_model, tables.rewards.means[groups], own_rates.groups[groups], shares)
        leaves = list(_leaves(first_boxes.at(lift.rows), proof, entries))
        step = 1 + _ENTRIES_AT_ONCE // (lift.rises.size + len(groups))
        least = 1.0
        for start in range(0, len(leaves), step):
            low, high, prices = (np.stack(each, axis=-1) for each in zip(*leaves[start : start + step], strict=True))
            bounds, most = of_rows(lift, tables.chances, row_rates, Box(low, high), prices)
            bounds += prices * lift.gap + of_rewards(*rewards, prices)
            bounds[most + lift.reward_room <= lift.gap] = np.inf
            least = min(least, np.where(bounds > 0, bounds, 0).min())
        return least

    for at, pair in enumerate(pairs.tolist()):
        lift = lift_of(setting, tables, pair)
        if lift.room <= setting.rounding.tolerances[pair]:
            shown[at] = np.inf
        elif pair in trees:
            shown[at] = least_bound(lift, *trees[pair])
    return shown


def _trees(proof: TableTrees) -> list[range]:
    """The entries of each tree. One ends as soon as it has more leaves than splits."""
    table(proof.values, len(proof.splits))
    waiting = np.cumsum(np.where(proof.splits > 0, 1, -1))
    ends = np.searchsorted(-np.minimum.accumulate(waiting), np.arange(1, len(proof.pairs) + 1)) + 1
    require(np.append(0, ends)[-1] == len(waiting), "the trees of boxes are not one for each pair")
    return list(map(range, [0, *ends.tolist()], ends.tolist()))


def _leaves(root: Box, proof: TableTrees, entries: range) -> Iterator[tuple[Floats, Floats, float]]:
    boxes = [root]
    for entry in entries:
        box = boxes.pop()
        if proof.splits[entry]:
            place = int(below(proof.splits[entry : entry + 1] - 1, box.low.size)[0])
            boxes += box.halves(place, proof.values[entry])[::-1]
        else:
            require(proof.values[entry] >= 0, "a price is negative")
            yield box.low, box.high, proof.values[entry]
