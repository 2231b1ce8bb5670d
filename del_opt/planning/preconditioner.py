"""A rough inverse of a long chain's matrix, by eliminating its states in the order in which play passes them.

Good play climbs h. So with the states taken from the lowest h up, a move back to an eliminated state soon comes out
again nearby. All but a few such moves are too unlikely to matter, and are counted as staying put. Time and memory then
grow in step with the states, where those of an LU grow faster. On a line nothing is left out.
"""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.compiled import compiled, inner
from del_opt._support.cutoff import check_time
from del_opt.errors import SolverError
from del_opt.planning.chain import Chain

_ALWAYS_KEPT = 2  # exits of a state
_MOST_WORK = 2_000  # steps for each state so far; the layers of a random graph would take far more
_ROOM = 64  # entries of each factor, for each state; pages that stay empty take no memory


class _Factors(NamedTuple):
    """Two sets of CSR rows. States are numbered by their places in the order."""

    visit_starts: Ints
    visited: Ints
    visits: Floats
    """The chance that a move from a state passes through an earlier one."""
    exit_starts: Ints
    exits: Ints
    exit_chances: Floats
    """Where it comes out among the later states, as a law."""
    stays: Floats
    """1 / the chance that it comes out at all."""


class IncompleteElimination:
    """Solves g + h = r + (1 − leak) P h roughly, in the unknowns of `linear_systems`.

    Args:
        heights: a guess of h, which gives the order.
        negligible: a move with less than this share of a state's chance to move on is left out.
    """

    def __init__(
        self, chain: Chain, anchors: Ints, gain_columns: Ints, leak: float, heights: Floats, negligible: float
    ) -> None:
        self._anchors = anchors
        self._gain_columns = gain_columns
        order = np.argsort(heights)
        is_anchor = np.zeros(chain.n_states, dtype=bool)
        is_anchor[anchors] = True
        self._order = order[~is_anchor[order]].astype(np.uint32)

        room = _ROOM * chain.n_states + 2 * len(chain.targets)
        moves = (chain.indptr, chain.targets, chain.chances)
        check_time()
        fits, self._factors = _eliminated(*moves, self._order, leak, negligible, room)
        if not fits:
            raise SolverError("the chain is too well connected to eliminate")
        self._from_anchors = (1 - leak) * chain.matrix()[anchors]
        self._waits = self._collected(np.ones(chain.n_states))
        self._return_times = 1 + self._from_anchors @ self._waits

    @property
    def longest_wait(self) -> float:
        """Roughly the mean number of steps to an anchor, from the worst start."""
        return float(self._waits.max())

    def solve(self, rewards: Floats) -> Floats:
        """h, with each anchor's place taken by its gain: what a round trip collects, over the time that it takes."""
        collected = self._collected(rewards)
        gains = (rewards[self._anchors] + self._from_anchors @ collected) / self._return_times
        if len(gains) == 1:
            solution = collected - gains * self._waits
        else:
            charges = np.zeros(len(rewards))
            charges[self._anchors] = gains
            solution = self._collected(rewards - charges[self._gain_columns])
        solution[self._anchors] = gains
        return solution

    def _collected(self, rewards: Floats) -> Floats:
        """The rewards from each state until an anchor is reached."""
        return _substituted(self._factors, self._order, rewards)


@compiled(error_model="numpy", nogil=True)
def _eliminated(
    indptr: Ints, targets: Ints, chances: Floats, order: Ints, leak: float, negligible: float, room: int
) -> tuple[bool, _Factors]:
    """Whether the factors are cheap and fit into `room`, and the factors. A move out of `order` ends the trajectory.

    As in `occupancy`, chances are only added, so a trap keeps its rate of escape however small that is.
    """
    size = len(order)
    places = np.full(len(indptr) - 1, -1, dtype=np.int32)
    for place in range(size):
        places[order[place]] = place
    visit_starts = np.zeros(size + 1, dtype=np.uint64)
    visited = np.empty(room, dtype=np.uint32)
    visits = np.empty(room)
    exit_starts = np.zeros(size + 1, dtype=np.uint64)
    exits = np.empty(room, dtype=np.uint32)
    exit_chances = np.empty(room)
    stays = np.empty(size)
    factors = _Factors(visit_starts, visited, visits, exit_starts, exits, exit_chances, stays)

    endings = np.empty(size)  # the share of the trajectories that end before they come out
    row = np.zeros(size)
    earlier = np.empty(size, dtype=np.uint32)
    later = np.empty(size, dtype=np.uint32)
    n_visits = 0
    n_exits = 0
    work = 0
    for place in range(size):
        if max(n_visits, n_exits) + size > room or work > _MOST_WORK * (place + 1_000):
            return False, factors
        state = order[place]
        n_earlier = 0
        n_later = 0
        ending = leak
        onward = 0.0
        for entry in range(np.uint64(indptr[state]), np.uint64(indptr[state + 1])):
            target = places[np.uint32(targets[entry])]
            chance = (1 - leak) * chances[entry]
            if target < 0:
                ending += chance
            elif chance > 0 and target != place:
                row[target] = chance
                if target < place:
                    n_earlier = _push(earlier, n_earlier, target)
                else:
                    later[n_later] = target
                    n_later += 1
                    onward += chance

        while n_earlier:
            n_earlier -= 1
            gone = earlier[n_earlier]
            passing = row[gone]
            row[gone] = 0
            if passing < negligible * (onward + ending):
                continue
            visited[n_visits] = gone
            visits[n_visits] = passing
            n_visits += 1
            ending += passing * endings[gone]
            work += n_earlier + int(exit_starts[gone + 1]) - int(exit_starts[gone])
            for way in range(exit_starts[gone], exit_starts[gone + 1]):
                out = exits[way]
                chance = passing * exit_chances[way]
                if out == place or chance == 0:
                    continue
                if out > place:
                    onward += chance
                    if row[out] == 0:
                        later[n_later] = out
                        n_later += 1
                elif row[out] == 0:
                    n_earlier = _push(earlier, n_earlier, out)
                row[out] += chance

        least = negligible * (onward + ending) if n_later > _ALWAYS_KEPT else 0.0
        leaving = ending
        first_exit = n_exits
        highest = later[:n_later].max() if n_later else 0  # Without it, a local maximum of h could seem to be a trap.
        for out in later[:n_later]:
            if row[out] >= least or out == highest:
                exits[n_exits] = out
                exit_chances[n_exits] = row[out]
                leaving += row[out]
                n_exits += 1
            row[out] = 0
        stays[place] = 1 / leaving
        endings[place] = ending * stays[place]
        for kept in range(first_exit, n_exits):
            exit_chances[kept] *= stays[place]
        visit_starts[place + 1] = n_visits
        exit_starts[place + 1] = n_exits
    return True, factors


@compiled(error_model="numpy")
def _substituted(factors: _Factors, order: Ints, rewards: Floats) -> Floats:
    size = len(order)
    totals = np.empty(size)
    for place in range(size):
        total = rewards[order[place]]
        for entry in range(factors.visit_starts[place], factors.visit_starts[place + 1]):
            total += factors.visits[entry] * totals[factors.visited[entry]]
        totals[place] = total * factors.stays[place]

    result = np.zeros(len(rewards))
    for place in range(size - 1, -1, -1):
        total = totals[place]
        for entry in range(factors.exit_starts[place], factors.exit_starts[place + 1]):
            total += factors.exit_chances[entry] * totals[factors.exits[entry]]
        totals[place] = total
        result[order[place]] = total
    return result


@inner()
def _push(waiting: Ints, count: int, place: int) -> int:
    """Insert into the first `count` entries, which fall. They are too few for a heap to pay."""
    at = count
    while at > 0 and waiting[at - 1] < place:
        waiting[at] = waiting[at - 1]
        at -= 1
    waiting[at] = place
    return count + 1
