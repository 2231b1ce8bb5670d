"""One column's best law at a point, written out so that values can be backed up and masses pushed along it.

The sweeps of `roots.py` and `excursions.py` are made of this step. They solve no linear system, so their work grows
only with the columns that they touch.
"""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.compiled import inner
from del_opt.constants.separators.travel.boxes import Task
from del_opt.constants.separators.travel.pieces import NO_TOP, Columns, capped, greatest, load, piece, records, worth
from del_opt.formulations.network import Network


class Backups(NamedTuple):
    starts: Ints
    by_node: Ints
    """The columns of the node n are by_node[starts[n]:starts[n + 1]]."""
    table: np.recarray
    """For each column, per unit of mass: its `piece`, its `excess` t (lift − δ) and the `slope` of that in log t, its
    `divergence`, the `saving` in its piece from a unit of rate, and the chance that is `left` for the node `top`."""
    chances: Floats
    """Those of the atoms under the tilt."""
    bests: Floats
    tops: Ints
    """For each set, its greatest t·w and the successor that holds it, as they were last found."""

    @classmethod
    def of(cls, network: Network, columns: Columns) -> "Backups":
        by_node = np.argsort(network.source, kind="stable").astype(np.int64)
        starts = np.searchsorted(network.source[by_node], np.arange(network.n_nodes + 1)).astype(np.int64)
        zeros = np.zeros(len(by_node))
        reals = dict.fromkeys(["piece", "excess", "slope", "divergence", "saving", "left"], zeros)
        n_sets = max(len(columns.set_starts) - 1, 1)
        table = records(**reals, top=network.source)
        return cls(starts, by_node, table, np.zeros(len(columns.atoms)), np.zeros(n_sets), np.zeros(n_sets, np.int64))


def backup_work(columns: Columns) -> float:
    return 0.3 + 0.05 * len(columns.atoms) / len(columns.table)


@inner()
def find_top(columns: Columns, backups: Backups, number: int, point: Floats) -> None:
    if number + 1 < len(columns.set_starts) and columns.set_starts[number] < columns.set_starts[number + 1]:
        backups.tops[number] = greatest(columns, number, point)
        backups.bests[number] = worth(columns, backups.tops[number], point)


@inner()
def back_up(task: Task, backups: Backups, column: int, point: Floats, mass: float) -> None:
    """Tilt the column as for this mass, which may be 0. The top of its set must have been found."""
    columns, scratch, _, rates, level = task
    own = backups.table[column]
    loaded = load(columns, scratch, column, point, backups.bests)
    for atom in range(columns.table[column].start, columns.table[column].stop):
        backups.chances[atom] = columns.atoms[atom].chance
    own.piece = own.excess = -loaded.gap
    own.slope = own.divergence = own.saving = own.left = 0.0
    if mass == 0:
        return

    rate = rates[column]
    found = capped(columns, scratch, column, loaded, point[-1], mass / rate, level / rate)
    own.piece = piece(found, loaded.gap, mass, rate, level) / mass
    own.excess = found.lift - loaded.gap
    own.slope = found.slope * found.multiplier if found.multiplier == mass / rate else 0.0
    own.divergence = found.multiplier * found.lift - found.surplus
    own.saving = own.divergence / (found.multiplier * rate)

    left = columns.table[column].mass
    for place in range(loaded.size):
        atom = scratch.atoms[place]
        backups.chances[atom] /= found.floor + found.multiplier * scratch.depths[place]
        left -= backups.chances[atom]
    if loaded.size and found.floor == 0 and left > 0:
        own.left = left
        if loaded.top == NO_TOP:
            own.top = columns.successors[backups.tops[columns.table[column].set]].node
        else:
            own.top = columns.atoms[loaded.top].node


@inner()
def push(columns: Columns, backups: Backups, column: int, mass: float, arriving: Floats) -> None:
    """Send this mass along the column's tilted law."""
    for atom in range(columns.table[column].start, columns.table[column].stop):
        arriving[columns.atoms[atom].node] += mass * backups.chances[atom]
    arriving[backups.table[column].top] += mass * backups.table[column].left
