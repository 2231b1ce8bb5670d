"""The descent of `descent.py` for large networks, in compiled code.

Nearly all the mass of a confusing policy lies on a few nodes, so only those are lifted. All others keep the potential
and the policy of a *way* to one node, the root, which needs no lift. Nothing here is trusted: what it finds is priced
afresh.
"""

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.compiled import compiled, inner
from del_opt.constants.separators.travel.backups import Backups, back_up, find_top, push
from del_opt.constants.separators.travel.boxes import Task
from del_opt.constants.separators.travel.descent import Iterate
from del_opt.constants.separators.travel.pieces import assign

_SAFETY = 1e-10  # of the rewards' scale: by how much the potential errs low
_MOST_PASSES = 30
_MOST_STEPS = 30
_STEPS_A_POLICY = 3
_FAR = 1e3  # in place of the information of a step that is not near
_NEAR = 0.1  # of the information: the most that the gain may lack or have to spare, at the price t


@inner()
def _back_up(task: Task, backups: Backups, column: int, point: Floats, mass: float, last_set: int) -> int:
    """It returns the column's set. Nodes that follow each other most often share theirs, so its top is found once."""
    number = task.columns.table[column].set
    if number != last_set:
        find_top(task.columns, backups, number, point)
    back_up(task, backups, column, point, mass)
    return number


@inner()
def _assign(target: Iterate, source: Iterate) -> None:
    assign(target.policy, source.policy)
    assign(target.masses, source.masses)
    assign(target.point, source.point)


@inner(allocates=True)
def _spread(task: Task, backups: Backups, iterate: Iterate, order: Ints, root: int, faint: float) -> Floats:
    """The visits to each node between two to the root. A node that had no mass follows its column's own law."""
    visits = np.zeros(len(order))
    arriving = np.zeros(len(order))
    visits[root] = 1.0
    if iterate.masses[root] == 0:
        back_up(task, backups, iterate.policy[root], iterate.point, 0.0)
    push(task.columns, backups, iterate.policy[root], 1.0, arriving)
    for _ in range(_MOST_PASSES):
        has_moved = False
        for at in range(len(order) - 1, -1, -1):
            node = order[at]
            mass = arriving[node]
            if node != root and mass > faint:
                if visits[node] == 0 and iterate.masses[node] == 0:
                    back_up(task, backups, iterate.policy[node], iterate.point, 0.0)
                has_moved = True
                arriving[node] = 0.0
                visits[node] += mass
                push(task.columns, backups, iterate.policy[node], mass, arriving)
        if not has_moved:
            break
    return visits


@compiled(error_model="numpy")
def descend_near(
    task: Task, backups: Backups, iterate: Iterate, order: Ints, root: int, way: Floats, way_policy: Ints, faint: float
) -> tuple[float, int, int]:
    """Improve `iterate`, and leave in its point a potential that is 0 at the root, with the t that it came to.

    `way` is a potential that is 0 at the root. `order` has most nodes after those to which they lead. A mass below
    `faint` times the root's is not followed. It returns an estimate of the information, and the
    numbers of steps and of backups.
    """
    policy, masses, point, _ = iterate
    size = len(order)
    t = point[size]
    for node in range(size):
        masses[node] = 0.0
        point[node] = t * way[node]
    best = Iterate(policy.copy(), masses.copy(), point.copy(), False)
    least = previous = miss = np.inf
    n_backups = steps = with_policy = 0
    while steps < _MOST_STEPS:
        steps += 1
        visits = _spread(task, backups, iterate, order, root, faint)
        share = 1.0 if steps == 1 else 0.7
        for node in range(size):
            masses[node] = masses[node] + share * (visits[node] - masses[node]) if visits[node] > 0 else 0.0
            if visits[node] == 0:
                point[node] = t * way[node]

        # At a t that is far off, the best columns are those of some other loop.
        with_policy += 1
        improves = with_policy > _STEPS_A_POLICY and miss <= _NEAR
        if improves:
            with_policy = 0
        has_changed = False
        information = excess = slope = 0.0
        last_set = -1
        for at in range(size + 1):
            node = order[at] if at < size else root
            if masses[node] == 0 or (node == root and at < size):
                continue
            last_set = _back_up(task, backups, policy[node], point, masses[node], last_set)
            n_backups += 1
            for place in range(backups.starts[node], backups.starts[node + 1] if improves and node != root else 0):
                column = backups.by_node[place]
                last_set = _back_up(task, backups, column, point, masses[node], last_set)
                n_backups += 1
                if backups.table[column].piece > backups.table[policy[node]].piece + 1e-6 * task.level:
                    policy[node] = column
                    has_changed = True
            found = backups.table[policy[node]]
            information += task.rates[policy[node]] * found.divergence
            slope += masses[node] * found.slope
            if node == root:
                excess = found.excess
            else:
                point[node] += found.excess - _SAFETY * t

        # What the gain still lacks can be bought at the price t.
        estimate = information - excess
        miss = abs(excess) / information if information > 0 else np.inf
        score = estimate + miss * abs(excess) if miss <= _NEAR and not has_changed else _FAR + min(miss, _FAR)
        if score < least:
            least = score
            _assign(best, iterate)
        if improves and miss <= _NEAR / 10 and not has_changed and abs(estimate - previous) <= 1e-3 * estimate:
            break
        previous = estimate
        factor = np.exp(min(max(-excess / max(slope, 0.5 * information, 1e-300), -1.0), 1.0))
        t *= factor
        for place in range(size + 1):
            point[place] *= factor

    _assign(iterate, best)
    for node in range(size):
        point[node] /= point[size]
        if node != root and not (masses[node] > 0 and point[node] > way[node]):
            point[node] = way[node]
            policy[node] = way_policy[node]
    return least, steps, n_backups
