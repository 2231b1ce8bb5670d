"""How laws answer a price on what they pay, in either direction.

An outcome is worth its reward plus the worth of its next state. Given a multiplier λ of either sign and a rate η, a
pair's best response is the law with the greatest *surplus*

    λ · lift + offsets·(ψ − φ) − η KL(φ ‖ ψ),   where the lift is the change in the mean worth.

Each finite law is tilted as in `tilts.py`. The offsets are the multipliers of a structure's own constraints.
"""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints, entry_rows, ranks_within
from del_opt._support.compiled import compiled, inner
from del_opt.divergences.laws import Laws
from del_opt.divergences.tilts import moments, tilt

_LEAST_RATE = 1e-100  # At this rate, a finite law's surplus is that at the rate 0, to within 1e-97.
_FEWEST_EVENTS = 1e-9  # in all samples of a count. A greater mean only has a greater surplus.


class LawTable(NamedTuple):
    """What an alternative may change. Each array has a row for each pair, and the first four a column for each atom."""

    is_free: Bools
    chances: Floats
    """0 where an atom is not free."""
    states: Ints
    rewards: Floats
    """Those of a joint law's atoms. Any other law has the pair's mean here."""
    means: Floats
    free_means: Bools
    """Whether the reward has a law of its own that may change."""
    low: float
    high: float
    width: float
    sigma: float
    jump: float

    @classmethod
    def of(cls, laws: Laws, n_states: int, held_moves: Bools, held_means: Bools) -> "LawTable":
        """The `held` ones are fixed by a structure's constraints. The reward model must have a `tilt_form`."""
        model = laws.reward_model
        rows = laws.rows
        owners = entry_rows(rows.indptr)
        dense = np.zeros((len(laws.means), n_states))
        np.add.at(dense, (owners, rows.next_states), rows.probabilities)
        may_reach = laws.freedom.transitions & (laws.freedom.support | (dense > 0)) & ~held_moves
        if laws.scope is not None:
            may_reach &= laws.scope.free_entries()

        if model.is_joint:
            is_free, chances, states, rewards = _joint_atoms(laws, may_reach)
        else:
            is_free = may_reach
            chances = dense
            states = np.broadcast_to(np.arange(n_states), dense.shape)
            rewards = np.broadcast_to(laws.means[:, None], dense.shape)
        can_move = (is_free.sum(axis=1) > 1) & (is_free & (chances > 0)).any(axis=1)
        is_free = is_free & can_move[:, None]
        kept = slice(None if can_move.any() else 0)
        atoms = (np.array(each[:, kept]) for each in (is_free, chances * is_free, states, rewards))

        form = laws.reward_form
        assert form is not None
        free_means = laws.free_rewards & ~held_means & (np.diff(rows.indptr) > 0) & (not model.is_joint)
        return cls(*atoms, np.array(laws.means), free_means, model.low, model.high, form.width, form.sigma, form.jump)  # type: ignore[call-arg, arg-type]


def _joint_atoms(laws: Laws, may_reach: Bools) -> tuple[Bools, Floats, Ints, Floats]:
    """Each state with the least reward and with the greatest, which is where new mass would go, and then φ's own."""
    rows = laws.rows
    n_pairs, n_states = may_reach.shape
    owners = entry_rows(rows.indptr)
    places = (owners, 2 * n_states + ranks_within(owners))
    shape = (n_pairs, places[1].max() + 1)
    chances = np.zeros(shape)
    chances[places] = rows.probabilities
    states = np.zeros(shape, np.int64) + np.arange(shape[1]) % n_states
    states[places] = rows.next_states
    rewards = np.full(shape, laws.reward_model.low)
    rewards[:, n_states : 2 * n_states] = laws.reward_model.high
    rewards[places] = rows.rewards
    is_listed = (chances > 0) | (np.arange(shape[1]) < 2 * n_states)
    return is_listed & np.take_along_axis(may_reach, states, axis=1), chances, states, rewards


class Responses(NamedTuple):
    """Each is indexed by the vector of worths, then by the law, and then by the atom, as far as it depends on them."""

    surpluses: Floats
    lifts: Floats
    bends: Floats
    """The slope of the lift in the multiplier."""
    chances: Floats
    terms: Floats
    """Each atom's part of the surplus."""
    means: Floats
    mean_bends: Floats


def responses(
    table: LawTable, pairs: Ints, rates: Floats, multipliers: Floats, worths: Floats, offsets: tuple[Floats, Floats]
) -> Responses:
    """Those of `pairs`, each with its rate and its multiplier. `offsets` are on their atoms, and on their means."""
    found = Responses(
        *np.zeros((3, len(worths), len(pairs))),
        *np.zeros((2, len(worths), len(pairs), table.chances.shape[1])),
        *np.zeros((2, len(pairs))),
    )
    scratch = np.zeros((_SCRATCH_ROWS, max(2, table.chances.shape[1])))
    _respond(table, pairs, rates, multipliers, worths, *offsets, found, scratch)
    return found


# The rows of the scratch array: what `_finite_law` is given, what it writes, and what it packs for `tilt`.
_CHANCE, _WORTH, _SLOPE, _NEW_CHANCE, _TERM, _PACKED_CHANCE, _PACKED_DEPTH, _SCRATCH_ROWS = range(8)


@compiled(light=True, error_model="numpy", allocates=False)
def _respond(
    table: LawTable,
    pairs: Ints,
    rates: Floats,
    multipliers: Floats,
    worths: Floats,
    atom_offsets: Floats,
    mean_offsets: Floats,
    found: Responses,
    scratch: Floats,
) -> None:
    size = table.chances.shape[1]
    for law in range(len(pairs)):
        pair = pairs[law]
        multiplier = multipliers[law]
        mean = table.means[pair]
        reward_surplus = rise = reward_bend = 0.0
        if table.free_means[pair]:
            reward_surplus, rise, reward_bend = _reward(
                table, mean, multiplier + mean_offsets[law], rates[law], scratch
            )
        found.means[law] = min(max(mean + rise, table.low), table.high)
        found.mean_bends[law] = reward_bend

        for point in range(len(worths)):
            for atom in range(size):
                worth = table.rewards[pair, atom] - mean + worths[point, table.states[pair, atom]]
                slope = multiplier * worth + atom_offsets[law, atom]
                scratch[_CHANCE, atom] = table.chances[pair, atom]
                scratch[_WORTH, atom] = worth
                scratch[_SLOPE, atom] = slope if table.is_free[pair, atom] else -np.inf
            surplus, lift, bend = _finite_law(scratch, size, rates[law])
            found.surpluses[point, law] = surplus + reward_surplus
            found.lifts[point, law] = lift + rise
            found.bends[point, law] = bend + reward_bend
            for atom in range(size):
                found.chances[point, law, atom] = scratch[_NEW_CHANCE, atom]
                found.terms[point, law, atom] = scratch[_TERM, atom]


@inner()
def _reward(table: LawTable, mean: float, slope: float, rate: float, scratch: Floats) -> tuple[float, float, float]:
    """The surplus, the rise and the bend of a reward that is a coin, normal, or a count."""
    if table.width > 0:
        scratch[_CHANCE, 0] = (mean - table.low) / table.width
        scratch[_CHANCE, 1] = (table.high - mean) / table.width
        scratch[_WORTH, 0] = table.width
        scratch[_WORTH, 1] = 0.0
        scratch[_SLOPE, 0] = slope * table.width
        scratch[_SLOPE, 1] = 0.0
        return _finite_law(scratch, np.int64(2), rate)
    if table.sigma > 0:
        bend = table.sigma * table.sigma / rate
        rise = slope * bend if slope != 0 else 0.0
        return slope * rise / 2, rise, bend
    if slope > 0 and not slope * table.jump < rate:
        return np.inf, np.inf, np.inf
    rate = max(rate, _LEAST_RATE)
    if slope > 0:
        mean = max(mean, _FEWEST_EVENTS * table.jump / rate)
    x = -slope * table.jump / rate
    surplus = rate * mean / table.jump * _less_its_log(x, 1 + x)
    return surplus, -mean * x / (1 + x), mean * table.jump / rate / (1 + x) / (1 + x)


@inner()
def _finite_law(scratch: Floats, size: int, rate: float) -> tuple[float, float, float]:
    """The surplus, the lift and the bend. A slope of −inf marks an atom that is not free."""
    chances = scratch[_CHANCE]
    worths = scratch[_WORTH]
    slopes = scratch[_SLOPE]
    rate = max(rate, _LEAST_RATE)
    mass = 0.0
    top = first = -1
    for atom in range(size):
        scratch[_NEW_CHANCE, atom] = scratch[_TERM, atom] = 0.0
        mass += chances[atom]
        if top < 0 or slopes[atom] > slopes[top]:
            top = atom
        if chances[atom] > 0 and (first < 0 or slopes[atom] > slopes[first]):
            first = atom
    if first < 0:
        return 0.0, 0.0, 0.0

    count = 1
    for atom in range(size):
        if chances[atom] > 0:
            place = 0 if atom == first else count
            count += atom != first
            scratch[_PACKED_CHANCE, place] = chances[atom] / mass
            scratch[_PACKED_DEPTH, place] = (slopes[top] - slopes[atom]) / rate
    packed = scratch[_PACKED_CHANCE][:count]
    depths = scratch[_PACKED_DEPTH][:count]
    tilted = tilt(packed, depths, moments(packed, depths)[0], 1.0)

    # Worths are measured from the atom that takes up what the others lose.
    leaves_support = tilted.floor == 0
    taker = top if leaves_support else first
    surplus = lift = lost = weight = first_moment = second_moment = 0.0
    for atom in range(size):
        if chances[atom] > 0:
            depth = (slopes[top] - slopes[atom]) / rate
            x = depth - tilted.drop
            ratio = 1 / (tilted.floor + depth)
            new = chances[atom] * ratio
            worth = worths[atom] - worths[taker]
            scratch[_NEW_CHANCE, atom] = new
            scratch[_TERM, atom] = rate * chances[atom] * _less_its_log(x, tilted.floor + depth)
            surplus += scratch[_TERM, atom]
            lost += new * x
            lift -= new * x * worth
            weight += new * ratio
            first_moment += new * ratio * worth
            second_moment += new * ratio * worth * worth
    if leaves_support:
        scratch[_NEW_CHANCE, top] += max(lost, 0.0)
        return surplus, lift, second_moment / rate
    return surplus, lift, max(second_moment - first_moment * first_moment / weight, 0.0) / rate


@inner()
def _less_its_log(x: float, one_plus_x: float) -> float:
    """x − log(1 + x)."""
    if abs(x) < 0.01:
        return (
            x * x * (1 / 2 - x * (1 / 3 - x * (1 / 4 - x * (1 / 5 - x * (1 / 6 - x * (1 / 7 - x * (1 / 8 - x / 9)))))))
        )
    return x - (np.log1p(x) if abs(x) < 0.5 else np.log(one_plus_x))
