"""A confusing MDP as new table rows and rewards, and its cut. Written out, it changes every pair that uses them."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints
from del_opt.constants.engine.cuts import Cuts
from del_opt.constants.engine.instance import Instance
from del_opt.constants.separators.tables.descent import Goals, Point
from del_opt.divergences.held_rows import dense_rows
from del_opt.divergences.witness import Witness
from del_opt.model.validation import FLOAT64
from del_opt.structures.membership import reward_units
from del_opt.structures.tables import Tables


@dataclass(frozen=True, eq=False)
class Changes:
    tables: Tables
    lifted: int
    rows: Ints
    laws: Floats
    row_divergences: Floats
    groups: Ints
    means: Floats
    group_divergences: Floats
    policy: Ints | None = None

    def new_tables(self) -> Floats:
        tables = self.tables.chances.copy()
        tables[self.rows] = self.laws
        return tables

    def witness(self, lifted: int) -> Witness:
        """Its rows are made anew at each use, since they may be a large part of the whole kernel."""
        tables = self.tables
        moved = _pairs_in(tables.users, self.rows)
        paid = _pairs_in(tables.members, self.groups)
        means = tables.mdp.rewards.flatten()
        means[paid] = self.means[np.searchsorted(self.groups, tables.rewards.group_of[paid])]
        pairs = np.union1d(moved, paid)
        return Witness(lifted, pairs, partial(self._rows, pairs, moved), means[pairs], policy=self.policy)  # type: ignore[arg-type]

    def _rows(self, pairs: Ints, moved: Ints) -> Floats:
        rows = dense_rows(self.tables.mdp.kernel, pairs)
        places = np.searchsorted(pairs, moved)
        rows[places] = self.tables.factoring.with_tables(rows[places], moved, self.new_tables())
        return rows


def _pairs_in(matrix: sparse.csr_array, rows: Ints) -> Ints:
    """Far quicker than taking the rows of a SciPy array."""
    pairs = [matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]] for row in rows.tolist()]
    return np.unique(np.concatenate([np.zeros(0, np.int64), *pairs]))


def written_out_errors(tables: Tables, span: float) -> Floats:
    """For each pair, the lift that the checker may put down to a witness's last digits being outside the structure."""
    mdp = tables.mdp
    n_roundings = 4 * len(tables.factoring.sizes) + 100 * (tables.rewards.span is not None)
    of_rewards = 4 * FLOAT64 * np.abs(mdp.rewards.ravel())
    return 10 * n_roundings * FLOAT64 * (reward_units(mdp, mdp.rewards) + span) + of_rewards


def changes_of(goals: Goals, points: Point, places: Ints, lifted: Ints) -> list[Changes]:
    """Those of the goals at `places`, which the pairs `lifted` name."""
    point = points.at(places)
    of_rows, of_groups = goals.divergences(point, places)
    changes = []
    for at, (place, pair) in enumerate(zip(places.tolist(), lifted.tolist(), strict=True)):
        rows = np.flatnonzero(of_rows[:, at])
        groups = np.flatnonzero(of_groups[:, at])
        new_rows = (goals.rows[rows, place], point.laws[:, rows, at].T, of_rows[rows, at])
        new_groups = (goals.groups[groups, place], point.means[groups, at], of_groups[groups, at])
        changes.append(Changes(goals.tables, pair, *new_rows, *new_groups))
    return changes


def cuts_of(instance: Instance, found: list[Changes]) -> Cuts:
    if not found:
        return Cuts.none(instance)
    tables = found[0].tables
    of_rows = _stacked([(each.rows, each.row_divergences) for each in found], tables.factoring.n_rows)
    of_groups = _stacked([(each.groups, each.group_divergences) for each in found], len(tables.rewards.means))
    rows = (of_rows @ tables.users[:, instance.columns] + of_groups @ tables.members[:, instance.columns]).tocsr()
    rows.sort_indices()
    return Cuts.of(instance, found, rows)


def _stacked(rows: list[tuple[Ints, Floats]], width: int) -> sparse.csr_array:
    places, values = zip(*rows, strict=True)
    starts = np.cumsum([0, *map(len, places)])
    return sparse.csr_array((np.concatenate(values), np.concatenate(places), starts), (len(rows), width))
