"""The potential that proves the bounds of some roots (Result 26), by value iteration in compiled code.

Each column has a *limit* T on its mass. Its piece at that mass is at most 0 if its node's potential is at least its
*value*: the most of  lift − δ + p·v − η KL / T.  So the least potential is that of a control problem in which each
visit pays η KL / T, and which ends at the roots. A root's column then has the bound T (v − value).

A value moves by no more than the potentials under it do. So a column is backed up again only when they have moved by
more than a margin, and only if it could then be among its node's best.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt._support.compiled import compiled, inner
from del_opt.constants.separators.travel.backups import Backups, back_up, find_top
from del_opt.constants.separators.travel.boxes import Task
from del_opt.constants.separators.travel.pieces import Columns, records, worth

HOME = 0  # the node that most loops pass
_MOST_SWEEPS = 200
_FALLING_SWEEPS = 30
_HUGE = 1e9  # times the scale of the rewards
_FAINT = 1e-3  # of the flow at a root: less is not followed
_NEAR = 6.0  # blurs: a column that is further below its node's best gets no share


class Sweeps(NamedTuple):
    """What the sweeps of all potentials share. Each finds the backups that the last one left."""

    backups: Backups
    order: Ints
    """The nodes, most of them after those to which they lead."""
    before_starts: Ints
    before: Ints
    """The nodes with a column that leads to the node n are before[before_starts[n]:before_starts[n + 1]]."""
    nodes: np.recarray
    """For each: its `best` column, the `highest` that its potential should be, whether it `waits` for a visit, and its
    chance to come `home` before any root."""
    table: np.recarray
    """For each column: its `limit`; the `margin` by which its value may be off; the `blur` within which it counts as
    good as the best; the `value` and the `top` of its set at its last backup; and the `most` that the value could be
    at the last visit to its node, with the `top_at_visit`."""
    seen: Floats
    """The potential of each atom's node at the last backup."""

    @classmethod
    def of(cls, columns: Columns, backups: Backups, order: Ints) -> "Sweeps":
        sources = np.repeat(columns.table.source, columns.table.stop - columns.table.start)
        before = sparse.csr_array((np.ones(len(sources)), (columns.atoms.node, sources)), shape=(len(order),) * 2)
        nodes = records(best=order, highest=np.zeros(len(order)), waits=order, home=np.zeros(len(order)))
        fields = ["limit", "margin", "blur", "value", "top", "most", "top_at_visit"]
        table = records(**dict.fromkeys(fields, np.zeros(len(columns.table))))
        links = before.indptr.astype(np.int64), before.indices.astype(np.int64)
        return cls(backups, order, *links, nodes, table, np.zeros(len(sources)))

    def start_again(self, limits: Floats, margins: Floats, blurs: Floats) -> None:
        """For other rates or limits, no earlier backup holds."""
        self.table["limit"] = limits
        self.table["value"] = np.inf
        self.table["margin"] = margins
        self.table["blur"] = blurs


@inner()
def _moves(columns: Columns, sweeps: Sweeps, column: int, point: Floats) -> tuple[float, float]:
    """The least and the greatest change in a potential that the column's last backup rested on."""
    low = np.inf
    high = -np.inf
    if columns.table[column].n_free and not columns.keeps_support:
        low = high = sweeps.backups.bests[columns.table[column].set] - sweeps.table[column].top
    for atom in range(columns.table[column].start, columns.table[column].stop):
        change = point[columns.atoms[atom].node] - sweeps.seen[atom]
        low = min(low, change)
        high = max(high, change)
    return low, high


@inner()
def _refresh(task: Task, sweeps: Sweeps, column: int, point: Floats) -> None:
    columns = task.columns
    back_up(task, sweeps.backups, column, point, sweeps.table[column].limit)
    own = sweeps.table[column]
    own.value = own.most = sweeps.backups.table[column].piece + point[columns.table[column].source]
    own.top = sweeps.backups.bests[columns.table[column].set]
    for atom in range(columns.table[column].start, columns.table[column].stop):
        sweeps.seen[atom] = point[columns.atoms[atom].node]


@inner()
def _visit(task: Task, sweeps: Sweeps, node: int, is_root: bool, point: Floats) -> int:
    """Bring the `most` of the node's columns up to date, and find its best. It returns the number of backups."""
    own = sweeps.nodes[node]
    n_backups = 0
    own.best = -1
    own.highest = -np.inf
    for place in range(sweeps.backups.starts[node], sweeps.backups.starts[node + 1]):
        column = sweeps.backups.by_node[place]
        row = sweeps.table[column]
        low, high = _moves(task.columns, sweeps, column, point)
        row.most = row.value + high
        is_near = is_root or row.most > point[node] - 3 * row.margin - _NEAR * row.blur
        if not row.most < np.inf or (high - low > row.margin / 2 and is_near):
            _refresh(task, sweeps, column, point)
            n_backups += 1
            if np.isnan(row.most):
                row.most = np.inf
        own.highest = max(own.highest, row.most + 3 * row.margin)
        if own.best < 0 or row.most > sweeps.table[own.best].most:
            own.best = column
    return n_backups


@inner()
def _onward(columns: Columns, sweeps: Sweeps, column: int) -> tuple[float, float]:
    """The column's chance to leave its node, and that to leave it and come home before any root."""
    backups = sweeps.backups
    node = columns.table[column].source
    leaving = coming = 0.0
    for atom in range(columns.table[column].start, columns.table[column].stop):
        if columns.atoms[atom].node != node:
            leaving += backups.chances[atom]
            coming += backups.chances[atom] * sweeps.nodes[columns.atoms[atom].node].home
    left = backups.table[column].left
    top = backups.table[column].top
    if left > 0 and not columns.keeps_support:
        top = columns.successors[backups.tops[columns.table[column].set]].node
    if top != node:
        leaving += left
        coming += left * sweeps.nodes[top].home
    return leaving, coming


@inner()
def _newton_step(columns: Columns, sweeps: Sweeps, node: int, point: Floats) -> float:
    """The rise that puts the node above its columns, if they keep their laws and their loops rise with it."""
    rise = -np.inf
    for place in range(sweeps.backups.starts[node], sweeps.backups.starts[node + 1]):
        column = sweeps.backups.by_node[place]
        leaving, coming = _onward(columns, sweeps, column)
        escaping = leaving - coming if node == HOME else leaving
        lacking = sweeps.table[column].most + 1.5 * sweeps.table[column].margin - point[node]
        rise = max(rise, lacking / max(escaping, 1e-4))
    longest = 0.1 + 2 * abs(sweeps.table[sweeps.nodes[node].best].most - point[node])
    return min(max(rise, -longest), longest)


@inner()
def _move(sweeps: Sweeps, node: int, rise: float, point: Floats) -> None:
    point[node] += rise
    sweeps.nodes[node].waits = True
    for place in range(sweeps.before_starts[node], sweeps.before_starts[node + 1]):
        sweeps.nodes[sweeps.before[place]].waits = True


@inner()
def _move_with_home(columns: Columns, sweeps: Sweeps, is_root: Bools, point: Floats) -> None:
    sweeps.nodes[HOME].home = 1.0
    for node in sweeps.order:
        if node != HOME and not is_root[node] and sweeps.nodes[node].best >= 0:
            leaving, coming = _onward(columns, sweeps, sweeps.nodes[node].best)
            sweeps.nodes[node].home = coming / leaving if leaving > 0 else 0.0
    rise = _newton_step(columns, sweeps, HOME, point)
    # Only differences count, so either those that lead home rise or all others fall, whichever are fewer.
    n_homeward = 0.0
    for node in sweeps.order:
        n_homeward += sweeps.nodes[node].home
    still = 1.0 if 2 * n_homeward > len(sweeps.order) else 0.0
    for node in sweeps.order:
        share = sweeps.nodes[node].home - still
        if abs(share) > 0.1 or abs(rise * share) > sweeps.table[sweeps.nodes[node].best].margin / 10:
            _move(sweeps, node, rise * share, point)
    sweeps.nodes[HOME].waits = True


@compiled(error_model="numpy", allocates=False)
def settle(task: Task, sweeps: Sweeps, is_root: Bools, point: Floats) -> tuple[bool, int, int]:
    """Move the potential of all nodes but the roots, until each is up to three margins above its columns' values.

    Two slow loops are solved for: that of a column which stays at its node, and that through the home.
    It returns whether the point has settled, and the numbers of visits to nodes and of backups.
    """
    columns = task.columns
    bests = sweeps.backups.bests
    for node in sweeps.order:
        sweeps.nodes[node].waits = True
        sweeps.nodes[node].home = 0.0
    n_visits = n_backups = 0
    for sweep in range(_MOST_SWEEPS):
        has_moved = home_must_move = False
        last_set = -1
        for node in sweeps.order:
            own = sweeps.nodes[node]
            for place in range(sweeps.backups.starts[node], sweeps.backups.starts[node + 1]):
                column = sweeps.backups.by_node[place]
                if columns.table[column].set != last_set:
                    last_set = columns.table[column].set
                    find_top(columns, sweeps.backups, last_set, point)
                own.waits |= sweeps.table[column].top_at_visit != bests[last_set]
                sweeps.table[column].top_at_visit = bests[last_set]
            if not own.waits:
                continue
            own.waits = False
            n_visits += 1
            n_backups += _visit(task, sweeps, node, is_root[node], point)
            if own.best < 0:
                continue
            room = point[node] - sweeps.table[own.best].most
            if not abs(room) < _HUGE:
                return False, n_visits, n_backups
            # After many sweeps nothing falls any more, so that the steps cannot go round in a circle.
            if is_root[node] or (room >= 0 and (point[node] <= own.highest or sweep >= _FALLING_SWEEPS)):
                continue
            has_moved = True
            if node == HOME:
                home_must_move = True
            else:
                _move(sweeps, node, _newton_step(columns, sweeps, node, point), point)
        if home_must_move:
            _move_with_home(columns, sweeps, is_root, point)
        if not has_moved:
            return True, n_visits, n_backups
    return False, n_visits, n_backups


@inner()
def _follow(columns: Columns, backups: Backups, column: int, mass: float, arriving: Floats, flows: Floats) -> None:
    """`arriving` has an entry for each node and then for each set, where the mass for its top waits."""
    flows[column] += mass
    for atom in range(columns.table[column].start, columns.table[column].stop):
        arriving[columns.atoms[atom].node] += mass * backups.chances[atom]
    top = backups.table[column].top if columns.keeps_support else columns.n_nodes + columns.table[column].set
    arriving[top] += mass * backups.table[column].left


@inner()
def _soft(lead: float, blur: float) -> float:
    return np.exp(lead / blur) if lead > -_NEAR * blur else 0.0


@inner()
def _share_top(columns: Columns, sweeps: Sweeps, number: int, point: Floats, arriving: Floats) -> None:
    mass = arriving[columns.n_nodes + number]
    arriving[columns.n_nodes + number] = 0.0
    successors = range(columns.set_starts[number], columns.set_starts[number + 1])
    best = sweeps.backups.bests[number]
    blur = sweeps.table[sweeps.nodes[columns.successors[sweeps.backups.tops[number]].node].best].blur
    total = 0.0
    for successor in successors:
        total += _soft(worth(columns, successor, point) - best, blur)
    for successor in successors:
        share = _soft(worth(columns, successor, point) - best, blur) / total
        arriving[columns.successors[successor].node] += mass * share


@inner()
def _play(columns: Columns, sweeps: Sweeps, node: int, mass: float, arriving: Floats, flows: Floats) -> None:
    backups = sweeps.backups
    places = range(backups.starts[node], backups.starts[node + 1])
    best = -np.inf
    for place in places:
        best = max(best, sweeps.table[backups.by_node[place]].most)
    total = 0.0
    for place in places:
        column = backups.by_node[place]
        total += _soft(sweeps.table[column].most - best, sweeps.table[column].blur)
    for place in places:
        column = backups.by_node[place]
        share = _soft(sweeps.table[column].most - best, sweeps.table[column].blur) / total
        if share > 0:
            _follow(columns, backups, column, mass * share, arriving, flows)


@inner()
def _drain(
    columns: Columns, sweeps: Sweeps, is_root: Bools, point: Floats, arriving: Floats, flows: Floats, faint: float
) -> None:
    """Send the arriving masses on, until they come to a root or home."""
    for _ in range(_MOST_SWEEPS):
        has_moved = False
        for number in range(len(sweeps.backups.bests)):
            if arriving[columns.n_nodes + number] > faint:
                has_moved = True
                _share_top(columns, sweeps, number, point, arriving)
        for at in range(columns.n_nodes - 1, -1, -1):
            node = sweeps.order[at]
            mass = arriving[node]
            if mass > faint and node != HOME and not is_root[node]:
                has_moved = True
                arriving[node] = 0.0
                _play(columns, sweeps, node, mass, arriving, flows)
        if not has_moved:
            return


@compiled(error_model="numpy")
def flows_from(columns: Columns, sweeps: Sweeps, is_root: Bools, point: Floats, masses: Floats) -> Floats:
    """The mass on each column, as the roots' columns send out their `masses` and those come to a root again.

    Columns and tops that are within a blur of the best share its mass, so that the flows do not jump.
    """
    flows = np.zeros(len(masses))
    arriving = np.zeros(columns.n_nodes + len(sweeps.backups.bests))
    total = n_roots = 0.0
    for node in range(columns.n_nodes):
        n_roots += is_root[node]
    for column in range(len(masses)):
        if is_root[columns.table[column].source]:
            total += masses[column]
            _follow(columns, sweeps.backups, column, masses[column], arriving, flows)
    _drain(columns, sweeps, is_root, point, arriving, flows, _FAINT * total / n_roots)
    if is_root[HOME] or arriving[HOME] == 0:
        return flows

    # One trip from home stands for all.
    of_trip = np.zeros(len(flows))
    after_trip = np.zeros(len(arriving))
    _play(columns, sweeps, HOME, 1.0, after_trip, of_trip)
    _drain(columns, sweeps, is_root, point, after_trip, of_trip, _FAINT / 10)
    trips = arriving[HOME] / max(1 - after_trip[HOME], 1e-3)
    for column in range(len(flows)):
        flows[column] += trips * of_trip[column]
    return flows
