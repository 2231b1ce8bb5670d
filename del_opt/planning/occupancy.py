"""μ*: the share of its steps that optimal play spends at each state.

Each entry must be right relatively, however small, so nothing here subtracts chances. A home that forgets its start
quickly is settled by sweeps, and a small or thin one by the elimination of Grassmann, Taksar and Heyman.
"""

from math import frexp, ldexp

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from del_opt._support.arrays import Bools, Floats, Ints, entry_rows
from del_opt._support.compiled import Light, compiled, inner
from del_opt._support.cutoff import check_time
from del_opt.errors import SolverError
from del_opt.model.mdp import MDP
from del_opt.planning.homes import Homes
from del_opt.planning.planner import Plan

_SMALL = 40  # states, up to which elimination in any order is the fastest way
_THIN = 16  # entries for each state, up to which no better order of elimination is sought
_ALWAYS_ORDERED = 5_000  # states; on larger graphs with no narrow band, a good order takes minutes to find
_MOST_ENTRIES = 10_000_000  # of an elimination, at 28 bytes each
_MOST_PRODUCTS = 3e10  # of an elimination: about a minute
_MOST_PRODUCTS_IN_HASTE = 1e9
_SECONDS_A_PRODUCT = 2e-9
_PRECISE = 1e-12  # the relative difference, at every state, within which sweeps from two starts must end
_ROUGH = 1e-2
_PATIENCE = 64  # sweeps in which that difference must halve
_LAST_PATIENCE = 1_000  # the same, once elimination is ruled out
_LAZINESS = 0.1  # of a state's mass, that a sweep leaves in place so that periodic chains settle
_LEAST_FLOW = 1e-280  # below which a sweep may have lost mass to underflow

# Elimination holds each number as a value and a scale, value · 2^(256 scale). Otherwise the chance of crossing a
# long queue would underflow, and with it the weights of the queue's two ends.
_BITS = 256
_SCALE_OF_ZERO = -(2**30)
_STEPS_DOWN = np.array([1.0, 2.0**-_BITS, 2.0 ** (-2 * _BITS), 0.0])


def occupancy(mdp: MDP, solved: Plan, *, in_haste: bool = False) -> Floats:
    """μ* as (S,): the stationary law of play that picks evenly among the kept pairs, with 0 at away states.

    Each home has its own law, and all homes weigh the same. Entries below the range of double precision are 0.

    Raises:
        SolverError: a home is too well connected to eliminate, and mixes too slowly for sweeps.
            `in_haste`, it gives up sooner.
    """
    kernel = mdp.kernel
    kept, homes = _kept_and_homes(mdp, solved)
    places = np.empty(mdp.n_states, dtype=np.int32)
    laws = np.zeros(mdp.n_states)
    for states in homes:
        starts, targets, chances = _moves_within(kernel.indptr, kernel.indices, kernel.data, kept, states, places)
        laws[states] = _stationary_law(starts, targets, chances, in_haste)
    laws /= len(homes)
    return laws


def occupancy_floor(mdp: MDP, solved: Plan) -> Floats:
    """A cheap estimate of μ* from below, which is 0 where there is none. On large sparse homes it is not proved."""
    kernel = mdp.kernel
    if solved.optimal_classes > 1:
        return np.zeros(mdp.n_states)
    states = solved.recurrent.nonzero()[0]
    kept = solved.optimal
    if len(states) > _SMALL and (np.diff(kernel.indptr)[kept.ravel()] == mdp.n_states).all():
        return _floor_of_full_rows(kernel.indptr, kernel.data, kept)

    floor = np.zeros(mdp.n_states)
    places = np.empty(mdp.n_states, dtype=np.int32)
    starts, targets, chances = _moves_within(kernel.indptr, kernel.indices, kernel.data, kept, states, places)
    if len(states) <= _SMALL:
        floor[states] = _eliminated_in_full(starts, targets, chances)
        return floor
    settled, law = _swept(starts, targets, chances, _ROUGH, _PATIENCE)
    if settled:
        floor[states] = law / 2
    return floor


@compiled(light=True)
def _floor_of_full_rows(indptr: Ints, data: Floats, kept: Bools) -> Floats:
    """μ*(y) is at least the least chance of moving to y. One step of the chain evens that floor out."""
    n_states, n_actions = kept.shape
    least = np.ones(n_states)
    choices = np.zeros(n_states)
    for pair in range(kept.size):
        state = pair // n_actions
        if kept[state, pair % n_actions]:
            choices[state] += 1
            row = data[indptr[pair] : indptr[pair + 1]]
            for target in range(n_states):
                least[target] = min(least[target], row[target])

    floor = np.zeros(n_states)
    for pair in range(kept.size):
        state = pair // n_actions
        if kept[state, pair % n_actions]:
            weight = least[state] / choices[state]
            row = data[indptr[pair] : indptr[pair + 1]]
            for target in range(n_states):
                floor[target] += weight * row[target]
    return floor


def home_states(mdp: MDP, solved: Plan) -> Bools:
    """The states where μ* is positive, even if it underflows."""
    return solved.recurrent if solved.optimal_classes == 1 else Homes.of(mdp, solved).home >= 0


def _kept_and_homes(mdp: MDP, solved: Plan) -> tuple[Bools, list[Ints]]:
    """A mask that is X at the home states, and the states of each home."""
    if solved.optimal_classes == 1:  # Then R is the one home, and the search of the graph can be spared.
        return solved.optimal, [solved.recurrent.nonzero()[0]]
    homes = Homes.of(mdp, solved)
    by_home = np.argsort(homes.home, kind="stable")
    firsts = np.searchsorted(homes.home[by_home], np.arange(homes.n_homes))
    _away, *members = np.split(by_home, firsts)
    return homes.kept, list(members)


@compiled(light=True)
def _moves_within(
    indptr: Ints, indices: Ints, data: Floats, kept: Bools, states: Ints, places: Ints
) -> tuple[Ints, Ints, Floats]:
    """One home's chain as CSR rows, in which a target may repeat. Staying put does not bear on the law, and is cut."""
    n_actions = kept.shape[1]
    n_entries = 0
    for place, state in enumerate(states):
        places[state] = place
        for action in range(n_actions):
            pair = state * n_actions + action
            n_entries += kept[state, action] * (indptr[pair + 1] - indptr[pair])

    starts = np.zeros(len(states) + 1, dtype=np.int64)
    targets = np.empty(n_entries, dtype=np.int32)
    chances = np.empty(n_entries)
    filled = 0
    for place, state in enumerate(states):
        choices = 0
        for action in range(n_actions):
            choices += kept[state, action]
        weight = 1 / choices
        for action in range(n_actions):
            if not kept[state, action]:
                continue
            pair = state * n_actions + action
            for entry in range(indptr[pair], indptr[pair + 1]):
                if indices[entry] != state:
                    targets[filled] = places[indices[entry]]
                    chances[filled] = data[entry] * weight
                    filled += 1
        starts[place + 1] = filled
    return starts, targets[:filled], chances[:filled]


def _stationary_law(starts: Ints, targets: Ints, chances: Floats, in_haste: bool) -> Floats:
    size = len(starts) - 1
    if size <= _SMALL:
        return _eliminated_in_full(starts, targets, chances)

    settled, law = _swept(starts, targets, chances, _PRECISE, _PATIENCE)
    if settled:
        return law
    eliminated = _eliminated_sparsely(starts, targets, chances, _MOST_PRODUCTS_IN_HASTE if in_haste else _MOST_PRODUCTS)
    if eliminated is not None:
        return eliminated
    if not in_haste:
        settled, law = _swept(starts, targets, chances, _PRECISE, _LAST_PATIENCE)
    if not settled:
        raise SolverError(
            f"the occupancy is out of reach: optimal play stays in {size} states that are too well connected to "
            "eliminate one by one, and mixes too slowly among them to iterate"
        )
    return law


def _swept(starts: Ints, targets: Ints, chances: Floats, agreement: float, patience: int) -> tuple[bool, Floats]:
    """Whether Gauss–Seidel sweeps settle, and the law.

    That a sweep changes little proves nothing, since a chain that nearly falls apart changes little from any start.
    So two starts are swept, one state and an uneven spread, until they agree at every state.
    """
    size = len(starts) - 1
    leaving = np.add.reduceat(chances, starts[:-1])
    spread = 1 / (np.arange(1, size + 1) * 0.6180339887498949 % 1 + 1 / size)  # uneven, so no symmetry ties them
    masses = np.zeros((size, 2))
    masses[0, 0] = 1
    masses[:, 1] = spread / spread.sum()

    # Dense chains settle in a few sweeps, and laziness would only keep their starts in memory.
    laziness = _LAZINESS if len(targets) < 0.6 * size**2 else 0.0
    flows = np.empty(size)
    to_beat = 0.5
    sweeps = 0
    while True:
        check_time()
        difference = _sweep(starts, targets, chances, leaving, laziness, masses, flows)
        sweeps += 1
        if difference <= agreement:
            law = flows / np.maximum(leaving, _LEAST_FLOW)
            return leaving.min() >= _LEAST_FLOW, law / law.sum()
        if sweeps % patience == 0:
            if difference > to_beat:
                return False, flows
            to_beat = difference / 2


@compiled(error_model="numpy")
def _sweep(
    starts: Ints, targets: Ints, chances: Floats, leaving: Floats, laziness: float, masses: Floats, flows: Floats
) -> float:
    """Each state in turn passes its two `masses` on, and notes their sum in `flows`. Returns how far the two differ."""
    difference = 0.0
    for state in range(len(leaving)):
        first = masses[state, 0]
        second = masses[state, 1]
        flows[state] = first + second
        difference = max(difference, (abs(first - second) + _LEAST_FLOW) / (first + second + _LEAST_FLOW))
        masses[state, 0] = laziness * first
        masses[state, 1] = laziness * second
        passed = (1 - laziness) / max(leaving[state], _LEAST_FLOW)
        first *= passed
        second *= passed
        # Unsigned indices spare numba its test for negative ones.
        for entry in range(np.uint64(starts[state]), np.uint64(starts[state + 1])):
            target = np.uint32(targets[entry])
            chance = chances[entry]
            masses[target, 0] += first * chance
            masses[target, 1] += second * chance
    return difference


def _eliminated_sparsely(starts: Ints, targets: Ints, chances: Floats, most_products: float) -> Floats | None:
    """The law, by elimination in an order that adds few moves; None if that would cost too much."""
    check_time()
    size = len(starts) - 1
    chain = sparse.csr_array((chances, targets, starts), shape=(size, size))
    links = (chain + chain.T).tocsr()

    # A state that is linked to very many, such as a restart, would hide the shape of the rest. It goes last.
    is_hub = np.diff(links.indptr) > 10 * np.sqrt(size)
    hubs = np.flatnonzero(is_hub)
    others = np.flatnonzero(~is_hub)
    if len(others):
        others = others[csgraph.reverse_cuthill_mckee(links[others][:, others], symmetric_mode=True)]

    order = np.concatenate([others, hubs])
    pattern = _pattern(links, order, _THIN * size, most_products)
    if pattern is None:
        among_others = links[others][:, others]
        band = np.abs(entry_rows(among_others.indptr) - among_others.indices).max(initial=0)
        if band and (size <= _ALWAYS_ORDERED or band <= 10 * np.sqrt(size)):
            order = np.concatenate([others[_by_least_degree(among_others)], hubs])
        pattern = _pattern(links, order, _MOST_ENTRIES, most_products)
    if pattern is None:
        return None

    n_later = np.bincount(pattern[1]).astype(float)
    check_time(needed=_SECONDS_A_PRODUCT * (n_later @ n_later))
    ordered = chain[order][:, order]
    law = np.empty(size)
    law[order] = _eliminated(ordered.indptr.astype(np.int64), ordered.indices.astype(np.int32), ordered.data, *pattern)
    return law


def _by_least_degree(links: sparse.csr_array) -> Ints:
    """SuperLU's order of elimination. SciPy gives it only with factors, so we ask for some that drop every entry."""
    dominant = (links + sparse.diags_array(links.sum(axis=1) + 1)).tocsc()
    dominant.indptr = dominant.indptr.astype(np.int32)
    dominant.indices = dominant.indices.astype(np.int32)
    options = {"SymmetricMode": True}
    check_time(needed=1e-6 * links.nnz)
    factors = linalg.spilu(dominant, drop_tol=1, fill_factor=1, permc_spec="MMD_AT_PLUS_A", options=options)
    return np.argsort(factors.perm_c)


def _pattern(links: sparse.csr_array, order: Ints, most_entries: int, most_products: float) -> tuple[Ints, Ints] | None:
    """As CSR rows, the earlier states that each state is linked to when they are eliminated; None if too many."""
    ordered = links[order][:, order]
    fits, starts, earlier = _filled_links(
        ordered.indptr.astype(np.int64), ordered.indices.astype(np.int32), most_entries, most_products
    )
    return (starts, earlier) if fits else None


@compiled(nogil=True)
def _filled_links(indptr: Ints, indices: Ints, most_entries: int, most_products: float) -> tuple[bool, Ints, Ints]:
    """`_pattern`, by paths up the elimination tree. In each row, a state comes before all those that it leads to."""
    size = len(indptr) - 1
    parents = np.full(size, -1)
    seen_from = np.full(size, -1)
    n_later = np.zeros(size, dtype=np.int64)
    path = np.empty(size, dtype=np.int32)
    starts = np.zeros(size + 1, dtype=np.int64)
    earlier = np.empty(min(most_entries, size * size), dtype=np.int32)
    products = 0
    for state in range(size):
        # Each path is gathered at the front of `path`, and then put before the previous ones at its back.
        top = size
        for neighbour in indices[indptr[state] : indptr[state + 1]]:
            length = 0
            step = np.int64(neighbour)
            while step < state and seen_from[step] != state:
                seen_from[step] = state
                path[length] = step
                length += 1
                n_later[step] += 1
                products += 2 * n_later[step]
                if parents[step] < 0:
                    parents[step] = state
                step = parents[step]
            for place in range(length - 1, -1, -1):
                top -= 1
                path[top] = path[place]

        starts[state + 1] = starts[state] + size - top
        if starts[state + 1] > most_entries or products > most_products:
            return False, starts, earlier
        for place in range(top, size):
            earlier[starts[state] + place - top] = path[place]
    return True, starts, earlier[: starts[size]]


@compiled(light=Light(seconds=3))
def _eliminated_in_full(starts: Ints, targets: Ints, chances: Floats) -> Floats:
    """The law, by elimination in the given order, as if every state were linked to every other."""
    size = len(starts) - 1
    link_starts = np.zeros(size + 1, dtype=np.int64)
    earlier = np.empty(size * (size - 1) // 2, dtype=np.int32)
    for state in range(size):
        link_starts[state + 1] = link_starts[state] + state
        for other in range(state):
            earlier[link_starts[state] + other] = other
    return _eliminated(starts, targets, chances, link_starts, earlier)


@compiled(nogil=True)
def _eliminated(starts: Ints, targets: Ints, chances: Floats, link_starts: Ints, earlier: Ints) -> Floats:
    """The law, by watching the chain on ever fewer states. `link_starts` and `earlier` are its `_pattern`.

    A move to an eliminated state is passed on to that state's exits. The chance of leaving a state is the sum of its
    moves, and never 1 − p(x|x).
    """
    size = len(starts) - 1
    exit_starts, later = _transposed(link_starts, earlier)
    exits = np.empty(len(later))  # where a state leads among the later ones, as a law
    exit_scales = np.empty(len(later), dtype=np.int32)
    visits = np.empty(len(earlier))  # the steps spent at an earlier state, for each step at this one
    visit_scales = np.empty(len(earlier), dtype=np.int32)
    leaving = np.empty(size)
    leaving_scales = np.empty(size, dtype=np.int64)
    row = np.zeros(size)
    row_scales = np.full(size, _SCALE_OF_ZERO)

    for state in range(size):
        for entry in range(starts[state], starts[state + 1]):
            target = targets[entry]
            chance, scale = _scaled(chances[entry], 0)
            row[target], row_scales[target] = _sum(row[target], row_scales[target], chance, scale)

        for link in range(link_starts[state], link_starts[state + 1]):
            gone = earlier[link]
            chance, scale = _scaled(row[gone], row_scales[gone])
            row[gone] = 0
            row_scales[gone] = _SCALE_OF_ZERO
            visits[link], visit_scales[link] = _scaled(chance / leaving[gone], scale - leaving_scales[gone])
            if chance == 0:
                continue
            for way in range(np.uint64(exit_starts[gone]), np.uint64(exit_starts[gone + 1])):
                onward = np.uint32(later[way])
                row[onward], row_scales[onward] = _sum(
                    row[onward], row_scales[onward], chance * exits[way], scale + exit_scales[way]
                )

        row[state] = 0  # Coming back is the same as staying put.
        row_scales[state] = _SCALE_OF_ZERO

        total = 0.0
        total_scale = _SCALE_OF_ZERO
        for way in range(exit_starts[state], exit_starts[state + 1]):
            total, total_scale = _sum(total, total_scale, row[later[way]], row_scales[later[way]])
        leaving[state], leaving_scales[state] = _scaled(total, total_scale)
        for way in range(exit_starts[state], exit_starts[state + 1]):
            target = later[way]
            exits[way], exit_scales[way] = _scaled(row[target] / total, row_scales[target] - total_scale)
            row[target] = 0
            row_scales[target] = _SCALE_OF_ZERO
    return _law_from_visits(link_starts, earlier, visits, visit_scales)


@inner(allocates=True)
def _law_from_visits(link_starts: Ints, earlier: Ints, visits: Floats, visit_scales: Ints) -> Floats:
    """Gives the last state a weight of 1, and works back from it."""
    size = len(link_starts) - 1
    weights = np.zeros(size)
    scales = np.full(size, _SCALE_OF_ZERO)
    weights[-1] = 1
    scales[-1] = 0
    greatest_scale = 0
    for state in range(size - 1, -1, -1):
        weights[state], scales[state] = _scaled(weights[state], scales[state])
        greatest_scale = max(greatest_scale, scales[state])
        for link in range(link_starts[state], link_starts[state + 1]):
            gone = earlier[link]
            weights[gone], scales[gone] = _sum(
                weights[gone], scales[gone], weights[state] * visits[link], scales[state] + visit_scales[link]
            )

    total = 0.0
    for state in range(size):
        scales[state] = max(scales[state] - greatest_scale, -8)  # which is 0 in double precision
        total += ldexp(weights[state], _BITS * int(scales[state]))
    for state in range(size):
        weights[state] = ldexp(weights[state] / total, _BITS * int(scales[state]))
    return weights


@inner(allocates=True)
def _transposed(starts: Ints, columns: Ints) -> tuple[Ints, Ints]:
    """The same square pattern, by columns."""
    size = len(starts) - 1
    column_starts = np.zeros(size + 1, dtype=np.int64)
    for column in columns:
        column_starts[column + 1] += 1
    for column in range(size):
        column_starts[column + 1] += column_starts[column]

    rows = np.empty(len(columns), dtype=np.int32)
    free = column_starts.copy()
    for row in range(size):
        for column in columns[starts[row] : starts[row + 1]]:
            rows[free[column]] = row
            free[column] += 1
    return column_starts, rows


@inner()
def _scaled(value: float, scale: int) -> tuple[float, int]:
    """The same number, with a value between 2^−129 and 2^128, so that a product of two is far from underflow."""
    if value == 0:
        return 0.0, _SCALE_OF_ZERO
    if 1e-38 < value < 1e38:
        return value, scale
    _, exponent = frexp(value)
    shift = (exponent + _BITS // 2) // _BITS
    return ldexp(value, -_BITS * shift), scale + shift


@inner()
def _sum(value: float, scale: int, other: float, other_scale: int) -> tuple[float, int]:
    """The sum of two scaled numbers, or of their products."""
    if scale == other_scale:
        return value + other, scale
    if scale > other_scale:
        return value + other * _STEPS_DOWN[min(scale - other_scale, 3)], scale
    return other + value * _STEPS_DOWN[min(other_scale - scale, 3)], other_scale
