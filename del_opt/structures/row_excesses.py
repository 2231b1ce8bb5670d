"""By how much the L1 distances between some rows and all the others exceed their limits."""

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.compiled import compiled, inner
from del_opt.model.mdp import MDP


def row_excesses(mdp: MDP, limits: Floats, pairs: Ints, rows: Floats | None = None) -> Floats:
    """For each of `pairs` and every other pair, the L1 distance of their rows less its limit, or 0 if that is negative.

    It is fastest if similar rows are next to each other. If `pairs` are given new `rows`, a distance may also be as
    large as it is in φ.
    """
    kernel = mdp.kernel
    found = np.zeros(limits.shape)
    # Fresh copies give the compiled function one signature.
    limits = np.where(mdp.available.ravel(), limits, np.inf)
    pairs = np.array(pairs, dtype=np.int64)
    rows = np.zeros((0, mdp.n_states)) if rows is None else np.array(rows, dtype=np.float64, order="C")
    _fill_excesses(kernel.indptr, kernel.indices, kernel.data, limits, pairs, rows, found)
    return found


@compiled(fastmath={"reassoc"}, nogil=True)
def _fill_excesses(
    starts: Ints, next_states: Ints, chances: Floats, limits: Floats, pairs: Ints, rows: Floats, found: Floats
) -> None:
    n_states = rows.shape[1]
    old = np.zeros((len(pairs), n_states))
    for place in range(len(pairs)):
        for entry in range(starts[pairs[place]], starts[pairs[place] + 1]):
            old[place, next_states[entry]] = chances[entry]
    changed = np.zeros(limits.shape[1], np.int64)  # one more than a pair's place in `pairs`
    for place in range(len(rows)):
        if _apart(rows[place], old[place]) != 0:
            changed[pairs[place]] = place + 1
    is_new = len(rows) > 0
    if not is_new:
        rows = old

    # Few distances are computed. For most, the triangle inequality through the previous row shows them to be short.
    via = np.zeros(limits.shape[1])
    last = -1
    for place in range(len(pairs)):
        if is_new and not changed[pairs[place]]:
            continue
        detour = np.inf if last < 0 else _apart(rows[place], rows[last])
        last = place
        total = old_total = 0.0
        for state in range(n_states):
            total += rows[place, state]
            old_total += old[place, state]
        for other in range(limits.shape[1]):
            via[other] += detour
            if min(via[other], 2.0) <= limits[place, other]:
                continue
            start = starts[other]
            stop = starts[other + 1]
            if changed[other]:
                via[other] = _apart(rows[place], rows[changed[other] - 1])
            else:
                via[other] = total + _nearer_by(rows[place], next_states, chances, start, stop)
            if via[other] > limits[place, other]:
                own = old_total + _nearer_by(old[place], next_states, chances, start, stop) if is_new else 0.0
                found[place, other] = max(0.0, via[other] - max(limits[place, other], own))


@inner(fastmath={"reassoc"})
def _apart(first: Floats, second: Floats) -> float:
    length = 0.0
    for state in range(len(first)):
        length += abs(first[state] - second[state])
    return length


@inner(fastmath={"reassoc"})
def _nearer_by(row: Floats, next_states: Ints, chances: Floats, start: int, stop: int) -> float:
    """The L1 distance from a dense row to a sparse one, less the dense row's total."""
    change = 0.0
    for entry in range(np.uint64(start), np.uint64(stop)):
        own = row[np.uint64(next_states[entry])]
        change += abs(own - chances[entry]) - own
    return change
