"""K_inf: the least KL at one pair that lifts its u = r + p·h by a given amount."""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt._support.cutoff import check_time
from del_opt.divergences.laws import Laws
from del_opt.divergences.tilts import PackedLaws, lift_pairs
from del_opt.model.rewards.base import Form
from del_opt.structures.scope import Scope

_ALL_OF_IT = 80.0  # the log-odds of a share that differs from 1 by nothing that counts
_ENTRIES_AT_ONCE = 1_000_000  # of the rows that are tilted between two looks at the clock
_NO_SCOPE = (np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, bool))


class Lifted(NamedTuple):
    """The cheapest lift for each query."""

    cost: Floats
    """K_inf: 0 for a lift of at most 0, and inf for one that cannot be exceeded."""
    multiplier: Floats
    """λ, the slope of K_inf in the lift."""
    floor: Floats
    """t in q = p / (t + λ d), for the row."""
    reward_lift: Floats
    """The part of the lift that comes from a reward that is independent of the next state."""
    reward_room: Floats
    """How far that leaves a coin's mean below the top of its range."""
    give: Floats
    """The slope of the lift in log λ: K_inf is near linear over changes far smaller than this. 0 if not known."""

    def at(self, queries: Ints | np.integer | int) -> "Lifted":
        return Lifted(*(field[queries] for field in self))


def k_inf(
    laws: Laws, bias: Floats, pairs: Ints, lifts: Floats, room_tol: Floats | float = 0.0, rooms: Floats | float = np.nan
) -> Lifted:
    """K_inf(pairs[k]; u + lifts[k]) for each k. Queries on one pair are fastest side by side.

    A lift that can be exceeded by no more than `room_tol` costs inf: K_inf grows only logarithmically
    towards that edge, so rounding would otherwise decide between inf and a modest number. `rooms` says by how
    much the finite laws can exceed each, where the caller knows that to more digits than the lift shows, or is NaN.

    >>> from del_opt import MDP, Unstructured
    >>> laws = Laws.of(MDP([[[1.0]]], [[0.5]]), Unstructured.freedom)
    >>> k_inf(laws, np.zeros(1), np.array([0, 0]), np.array([0.4, 0.5])).cost.round(6)
    array([0.510826,      inf])
    """
    form = laws.reward_form
    if form is not None:
        return _by_tilting(laws, form, bias, pairs, lifts, room_tol, rooms)
    is_shared = laws.free_rewards[pairs]
    found = _by_tilting(laws, Form(), bias, pairs, np.where(is_shared, 0, lifts), room_tol)
    rising = np.flatnonzero(is_shared & (lifts > 0))
    shared = _by_sharing(laws, bias, pairs[rising], lifts[rising], np.broadcast_to(room_tol, len(pairs))[rising])
    for field, values in zip(found, shared, strict=True):
        field[rising] = values
    return found


def _by_tilting(
    laws: Laws,
    form: Form,
    bias: Floats,
    pairs: Ints,
    lifts: Floats,
    room_tol: Floats | float = 0.0,
    rooms: Floats | float = np.nan,
) -> Lifted:
    """One multiplier tilts the row and a reward of this `form` together."""
    # Fresh writable copies give the compiled function one signature.
    bias = np.array(bias, dtype=np.float64)
    pairs = np.array(pairs, dtype=np.int64)
    queries = np.empty((len(pairs), 3))
    queries[:, 0] = lifts
    queries[:, 1] = rooms
    queries[:, 2] = room_tol

    packed_laws = packed(laws, form)
    row_length = 10 + len(packed_laws.probabilities) // len(packed_laws.means)  # A query itself costs some entries.
    at_once = 1 + _ENTRIES_AT_ONCE // row_length
    fields = np.zeros((len(Lifted._fields), len(pairs)))
    for start in range(0, len(pairs), at_once):
        if start:
            check_time()
        block = slice(start, start + at_once)
        fields[:, block] = lift_pairs(packed_laws, bias, pairs[block], queries[block])
    return Lifted(*fields)


def packed(laws: Laws, form: Form) -> PackedLaws:
    """The laws for compiled code, with rewards of this `form`."""
    return PackedLaws(
        *laws.rows,
        *_packed_scope(laws.scope),
        means=laws.means,
        low=laws.reward_model.low,
        high=laws.reward_model.high,
        width=form.width,
        sigma=form.sigma,
        jump=form.jump,
        moves=laws.freedom.transitions,
        keeps_support=not laws.freedom.support,
    )


def _packed_scope(scope: Scope | None) -> tuple[Ints, Ints, Ints, Bools]:
    """Fresh copies give the compiled functions one signature."""
    if scope is None:
        return _NO_SCOPE
    sets = scope.sets
    return sets.indptr.astype(np.int64), sets.indices.astype(np.int64), scope.set_of.copy(), scope.rewards.copy()


def _by_sharing(laws: Laws, bias: Floats, pairs: Ints, lifts: Floats, room_tol: Floats) -> Lifted:
    """For a reward that is known only by its KL: share each lift between the reward and the row.

    Both costs are convex, so the cheapest share is the one at which their slopes are equal.
    """
    from scipy.optimize.elementwise import find_root
    from scipy.special import expit

    model = laws.reward_model

    def of_row(pairs: Ints, lifts: Floats) -> Lifted:
        return _by_tilting(laws, Form(), bias, pairs, lifts)

    def reward_slopes(pairs: Ints, lifts: Floats) -> Floats:
        means = laws.means[pairs]
        return np.where(lifts < model.high - means, model.divergence_slope(means, lifts), np.inf)

    def imbalance(log_odds: Floats, pairs: Ints, lifts: Floats) -> Floats:
        """How much dearer the reward's last step is than the row's, at these log-odds of the reward's share."""
        check_time()
        ratios = reward_slopes(pairs, lifts * expit(log_odds)) / of_row(pairs, lifts * expit(-log_odds)).multiplier
        return np.nan_to_num(np.log(ratios), nan=0, posinf=1e3, neginf=-1e3)

    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        ends = (-_ALL_OF_IT, _ALL_OF_IT)
        root = find_root(imbalance, ends, args=(pairs, lifts), tolerances={"xatol": 1e-16, "fatol": 1e-10})
        row_alone = root.f_bracket[0] > 1e-10
        reward_alone = root.f_bracket[1] < -1e-10
        log_odds = np.select([row_alone, reward_alone], ends, root.x)
        # Where the slopes jump past each other at the row's ceiling, stay on the side that the row can reach.
        log_odds = np.where(root.success & (root.f_x <= -1e3), root.bracket[1], log_odds)

        reward_lifts = np.where(row_alone, 0, lifts * expit(log_odds))
        slopes = reward_slopes(pairs, reward_lifts)
        row = of_row(pairs, lifts * expit(-log_odds))

        means = laws.means[pairs]
        new_means = np.minimum(means + reward_lifts, model.high)
        lost_to_rounding = reward_lifts - (new_means - means)
        reward_costs = model.divergence(means, new_means) + slopes * lost_to_rounding
        costs = np.where(row_alone, 0, reward_costs) + np.where(reward_alone, 0, row.cost)
        # A row that stays put has one value at a depth d, and its first step would have the slope 1 / d.
        floors = np.where(reward_alone, 1 - slopes / row.multiplier, row.floor)

    left_for_row = lifts + room_tol - (model.high - means)
    blocked = (left_for_row >= 0) & np.isinf(of_row(pairs, np.maximum(left_for_row, 1e-300)).cost)
    return Lifted(
        cost=np.where(blocked | np.isnan(costs), np.inf, costs),
        multiplier=np.where(reward_alone, slopes, row.multiplier),
        floor=floors,
        reward_lift=reward_lifts,
        reward_room=model.high - new_means,
        give=np.zeros(len(pairs)),
    )
