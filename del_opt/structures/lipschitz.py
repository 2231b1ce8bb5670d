"""Lipschitz and Hölder structure: nearby pairs have similar laws.

With ℓ(i, j) = L d(x, x′)^α + L′ d(a, a′)^α′, Φ holds the MDPs with ‖p(·|i) − p(·|j)‖₁ ≤ ℓ(i, j) and
|r(i) − r(j)| ≤ ℓ(i, j). Bounded rewards are rescaled to [0, 1] first; Gaussian ones count as they are.
"""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist, pdist, squareform

from del_opt._support.arrays import Floats, Ints, finite, number
from del_opt._support.budget import in_blocks
from del_opt._support.cutoff import check_time
from del_opt._support.size_limits import require_within
from del_opt.errors import InputError, StructureError
from del_opt.model.mdp import MDP, require_mdp
from del_opt.structures.base import METHODS, Distances, Structure
from del_opt.structures.lipschitz_edges import RewardEdges, TransitionEdges, reward_edge_units, widest_distances
from del_opt.structures.membership import membership_tol
from del_opt.structures.region import LazyConstraints
from del_opt.structures.row_excesses import row_excesses

_QUICK_TO_COMPARE = 5e6  # pairs times probabilities: less work than compiling a better way
_MOST_TO_TABULATE = 2_000  # pairs, for the sake of a better message
_BLOCK = 1e6  # distances that are held at once


@dataclass(frozen=True)
class LipschitzConstants:
    """The least constants that hold an MDP; inf if two pairs at one point differ.

    Attributes:
        L: the constant L for states that holds rewards and transitions together.
        L_action: the constant L′ for actions that goes with `L`.
        L_transition: L for the transitions alone.
        L_transition_action: L′ for the transitions alone.
        L_reward: L for the rewards alone.
        L_reward_action: L′ for the rewards alone.
    """

    L: float
    L_action: float
    L_transition: float
    L_transition_action: float
    L_reward: float
    L_reward_action: float


@dataclass(frozen=True, eq=False, repr=False)
class Lipschitz(Structure, built_in=True):
    """Rewards and transitions are Lipschitz, or Hölder, in the state and the action.

    Any two pairs i = (x, a) and j = (x′, a′) have ‖p(·|i) − p(·|j)‖₁ ≤ ℓ(i, j) and |r(i) − r(j)| ≤ ℓ(i, j), where
    ℓ(i, j) = L d(x, x′)^α + L′ d(a, a′)^α′. Bounded rewards are rescaled to [0, 1] first.
    Args:
        state_points, action_points: one point for each, as (count,) or (count, dimension). Distances
            are Euclidean.
        L, L_action: L and L′. `L_action` is `L` unless given.
        alpha, alpha_action: the Hölder exponents α and α′.
        L_reward, L_reward_action: the rewards' own constants; `L` and `L_action` unless given.
        state_distances, action_distances: your own symmetric matrices, in place of the points.
    """

    state_points: Any = None
    action_points: Any = None
    L: float = 1.0
    L_action: float | None = None
    alpha: float = 1.0
    alpha_action: float = 1.0
    _: KW_ONLY
    L_reward: float | None = None
    L_reward_action: float | None = None
    state_distances: Any = None
    action_distances: Any = None

    methods = METHODS

    def __post_init__(self) -> None:
        fields = self.__dict__
        fields["L"] = number(self.L, "L", least=0)
        for name in ("L_action", "L_reward", "L_reward_action"):
            if fields[name] is not None:
                fields[name] = number(fields[name], name, least=0)
        for name in ("alpha", "alpha_action"):
            fields[name] = number(fields[name], name, above=0)

        for kind in ("state", "action"):
            points = f"{kind}_points"
            distances = f"{kind}_distances"
            if (fields[points] is None) == (fields[distances] is None):
                raise InputError(f"Lipschitz needs either {points} or {distances}, and not both")
            if fields[points] is not None:
                fields[points] = _points(fields[points], points)
            else:
                fields[distances] = _distance_matrix(fields[distances], distances)

    @property
    def constants(self) -> dict[str, tuple[float, float]]:
        """(L, L′) for "rewards" and for "transitions", with the defaults filled in."""
        action = self.L if self.L_action is None else self.L_action
        reward = self.L if self.L_reward is None else self.L_reward
        reward_action = action if self.L_reward_action is None else self.L_reward_action
        return {"rewards": (reward, reward_action), "transitions": (self.L, action)}

    def separations(self, n_states: int, n_actions: int) -> tuple[Floats, Floats]:
        """Return d(x, x′)^α as (S, 1, S, 1) and d(a, a′)^α′ as (1, A, 1, A), which broadcast over two pairs."""
        states, actions = self._separations_from(np.arange(n_states), np.arange(n_actions), n_states, n_actions)
        return states[:, None, :, None], actions[None, :, None, :]

    def _separations_from(self, states: Ints, actions: Ints, n_states: int, n_actions: int) -> tuple[Floats, Floats]:
        require_within("lipschitz_pairs", n_states * n_actions, "Unstructured() gives an upper estimate at any size.")
        of_states = _metric("state", states, n_states, self.state_points, self.state_distances)
        of_actions = _metric("action", actions, n_actions, self.action_points, self.action_distances)
        return of_states**self.alpha, of_actions**self.alpha_action

    def distances(self, n_states: int, n_actions: int) -> Distances:
        """Return ℓ = L d(x, x′)^α + L′ d(a, a′)^α′ for the rewards and for the transitions, each as (S*A, S*A)."""
        states, actions = self.separations(n_states, n_actions)
        n_pairs = n_states * n_actions
        limits = {}
        for kind, (by_state, by_action) in self.constants.items():
            limits[kind] = (by_state * states + by_action * actions).reshape(n_pairs, n_pairs)
        return Distances(**limits)

    def _contains(self, other: Structure, mdp: MDP) -> bool:
        if not isinstance(other, Lipschitz):
            return False
        return all(np.all(inner <= outer) for inner, outer in zip(other._terms(mdp), self._terms(mdp), strict=True))

    def _terms(self, mdp: MDP) -> Iterator[Floats]:
        """The two terms of ℓ for the rewards, and then those for the transitions."""
        separations = self.separations(mdp.n_states, mdp.n_actions)
        for constants in self.constants.values():
            yield from map(np.multiply, constants, separations)

    def lazy_constraints(self, mdp: MDP) -> list[LazyConstraints]:
        limits = self.distances(mdp.n_states, mdp.n_actions)
        return [RewardEdges(mdp, limits.rewards), TransitionEdges(mdp, limits.transitions)]

    def violation(self, mdp: MDP, rows: Floats, means: Floats) -> float:
        limits = self.distances(mdp.n_states, mdp.n_actions)
        excesses = _excesses(mdp, means, _apart(mdp, rows, means), limits)
        return max(float(excess.max()) for excess in excesses)

    def tight_pairs(self, mdp: MDP, close: float) -> tuple[int, int] | None:
        """Return two pairs that `mdp` puts within `close` of as far apart as they may be, or None.

        An ℓ that is too wide to restrict them does not count.
        """
        limits = self.distances(mdp.n_states, mdp.n_actions)
        both_available = np.triu(np.outer(mdp.available, mdp.available), 1)
        apart = _apart(mdp, mdp.dense_kernel(), mdp.rewards.ravel())
        excesses = _excesses(mdp, mdp.rewards, apart, limits)
        for excess, limit, widest in zip(excesses, limits, widest_distances(mdp), strict=True):
            tight = both_available & (excess >= -close) & (limit < widest)
            if tight.any():
                return divmod(int(tight.argmax()), mdp.available.size)
        return None

    def check(self, mdp: MDP) -> None:
        n_pairs = mdp.available.size
        if n_pairs**2 * mdp.n_states > _QUICK_TO_COMPARE and self.is_built_in:
            violation = _first_violation(self, mdp)
            if not violation:
                return
            if n_pairs > _MOST_TO_TABULATE:
                raise StructureError(
                    f"the MDP is not in this Lipschitz structure: {violation}. "
                    "least_lipschitz_constants finds the least constants that would do."
                )
        limits = self.distances(mdp.n_states, mdp.n_actions)
        apart = _apart(mdp, mdp.dense_kernel(), mdp.rewards.ravel())
        excesses = _excesses(mdp, mdp.rewards, apart, limits)
        worst = [float(excess.max()) for excess in excesses]
        if max(worst) <= membership_tol(mdp):
            return

        kind = int(np.argmax(worst))
        first, second = divmod(int(excesses[kind].argmax()), mdp.available.size)
        least = self._least_constants(mdp, apart)
        if np.isfinite(least.L + least.L_action):
            constants = f"L={_round_up(least.L)} and L_action={_round_up(least.L_action)}"
            remedy = f"The least constants that would do are {constants}."
        else:
            remedy = "No constants would do: two pairs at the same point differ."
        raise StructureError(
            f"the MDP is not in this Lipschitz structure: the {Distances._fields[kind]} of {mdp.pair_name(first)} and "
            f"{mdp.pair_name(second)} are {apart[kind][first, second]:.6g} apart, where "
            f"{limits[kind][first, second]:.6g} is allowed. {remedy}"
        )

    def _least_constants(self, mdp: MDP, apart: Distances) -> LipschitzConstants:
        states, actions = self.separations(mdp.n_states, mdp.n_actions)

        # What rounding explains needs no constant, not even between two pairs at one point.
        tol = membership_tol(mdp)
        excesses = _excesses(mdp, mdp.rewards, apart, (0.0, 0.0))
        of_rewards = np.where(excesses.rewards > tol, apart.rewards, 0)
        of_transitions = np.where(excesses.transitions > tol, apart.transitions, 0)

        together = _least_slopes(np.maximum(of_rewards, of_transitions), states, actions)
        for_transitions = _least_slopes(of_transitions, states, actions)
        for_rewards = _least_slopes(of_rewards, states, actions)
        return LipschitzConstants(*together, *for_transitions, *for_rewards)


def least_lipschitz_constants(
    mdp: MDP, state_points: Any = None, action_points: Any = None, **geometry: Any
) -> LipschitzConstants:
    """Return the least constants with which `Lipschitz` holds `mdp`, as `LipschitzConstants`.

    L is the greatest ratio of the difference between (x, a) and (x′, a) to d(x, x′)^α, and L′ that of the difference
    between (x, a) and (x, a′) to d(a, a′)^α′. Where unavailable pairs make that too little, both rise by one amount.
    `geometry` takes the exponents and distance matrices of `Lipschitz`.

    >>> bandit = MDP([[[1.0]] * 3], [[0.25, 0.5, 1.0]])
    >>> least_lipschitz_constants(bandit, [0], [0, 1, 2]).L_action
    0.5
    """
    require_mdp(mdp)
    structure = Lipschitz(state_points, action_points, **geometry)
    if mdp.available.size > _MOST_TO_TABULATE and mdp.available.all():
        return _least_constants_by_blocks(structure, mdp)
    structure.separations(mdp.n_states, mdp.n_actions)  # refuses a misfit before the comparison
    return structure._least_constants(mdp, _apart(mdp, mdp.dense_kernel(), mdp.rewards.ravel()))


def limits_from(structure: Lipschitz, pairs: Ints, n_states: int, n_actions: int) -> Distances:
    """The rows of `structure.distances` for `pairs`."""
    own_states, own_actions = np.divmod(pairs, n_actions)
    states, actions = structure._separations_from(own_states, own_actions, n_states, n_actions)

    def limits(by_state: float, by_action: float) -> Floats:
        return np.repeat(by_state * states, n_actions, axis=1) + np.tile(by_action * actions, n_states)

    constants = structure.constants
    of_transitions = limits(*constants["transitions"])
    alike = constants["rewards"] == constants["transitions"]
    return Distances(of_transitions if alike else limits(*constants["rewards"]), of_transitions)


def _blocks_of_pairs(structure: Lipschitz, mdp: MDP) -> Iterator[Ints]:
    """The available pairs in blocks, with similar rows together: action by action, and each state after a near one."""
    order = np.zeros(mdp.n_states, np.int64)
    barred = np.zeros(mdp.n_states)
    for place in range(1, mdp.n_states):
        check_time()
        last = order[place - 1 : place]
        barred[last] = np.inf
        apart = structure._separations_from(last, order[:1], *mdp.available.shape)[0][0]
        order[place] = np.argmin(apart.clip(max=1e300) + barred)
    actions, places = np.nonzero(mdp.available[order].T)
    for pairs in in_blocks(order[places] * mdp.n_actions + actions, _BLOCK / mdp.available.size):
        check_time()
        yield pairs


def _least_constants_by_blocks(structure: Lipschitz, mdp: MDP) -> LipschitzConstants:
    """With no table of all pairs. All must be available, so that a step in state and one in action link any two."""
    tol = membership_tol(mdp)
    means = mdp.rewards.ravel() / mdp.reward_model.unit
    of_means = tol * reward_edge_units(mdp, mdp.rewards)
    for_rewards = np.zeros(2)
    for_transitions = np.zeros(2)
    for pairs in _blocks_of_pairs(structure, mdp):
        states, actions = structure._separations_from(*np.divmod(pairs, mdp.n_actions), *mdp.available.shape)
        states = np.repeat(states, mdp.n_actions, axis=1)
        actions = np.tile(actions, mdp.n_states)
        for axis, (along, across) in enumerate([(states, actions), (actions, states)]):
            places = np.nonzero(across == 0)
            runs = along[places]
            rises = np.abs(means[pairs[places[0]]] - means[places[1]])
            rises[rises <= np.maximum(of_means[pairs[places[0]]], of_means[places[1]])] = 0
            for_rewards[axis] = max(for_rewards[axis], _steepest(rises, runs))

            if for_transitions[axis] < np.inf:  # Only rows that break the constant so far are measured.
                limits = np.full(along.shape, np.inf)
                limits[places] = np.maximum(for_transitions[axis] * runs, tol)
                excesses = row_excesses(mdp, limits, pairs)[places]
                rises = np.where(excesses > 0, limits[places] + excesses, 0)
                for_transitions[axis] = max(for_transitions[axis], _steepest(rises, runs))
    together = np.maximum(for_rewards, for_transitions)
    return LipschitzConstants(*together.tolist(), *for_transitions.tolist(), *for_rewards.tolist())


def _first_violation(structure: Lipschitz, mdp: MDP) -> str:
    """Two pairs that are too far apart, in words, or "". It makes no table of all pairs."""
    tol = membership_tol(mdp)
    means = np.where(mdp.available, mdp.rewards / mdp.reward_model.unit, np.nan).ravel()
    of_means = tol * reward_edge_units(mdp, mdp.rewards)
    for pairs in _blocks_of_pairs(structure, mdp):
        limits = limits_from(structure, pairs, mdp.n_states, mdp.n_actions)
        excesses = Distances(means[pairs, None] - means - limits.rewards, row_excesses(mdp, limits.transitions, pairs))
        for kind, excess, allowed in zip(
            Distances._fields, excesses, (of_means, np.full(len(means), tol)), strict=True
        ):
            places, others = np.nonzero(excess > allowed)
            for at in np.flatnonzero(excess[places, others] > allowed[pairs[places]])[:1]:
                names = f"{mdp.pair_name(pairs[places[at]])} and {mdp.pair_name(others[at])}"
                return f"the {kind} of {names} are {excess[places[at], others[at]]:.3g} farther apart than is allowed"
    return ""


def _least_slopes(apart: Floats, states: Floats, actions: Floats) -> tuple[float, float]:
    """(L, L′) with apart ≤ L·states + L′·actions, for the `separations` of states and actions."""
    apart = apart.reshape(np.broadcast_shapes(states.shape, actions.shape))
    by_state = _steepest(np.where(actions == 0, apart, 0), states)
    by_action = _steepest(np.where(states == 0, apart, 0), actions)
    if np.isinf(by_state + by_action):
        return by_state, by_action

    # Needed only where an unavailable pair breaks the path from (x, a) through (x′, a) to (x′, a′).
    uncovered = (1 - 1e-10) * apart - by_state * states - by_action * actions
    extra = _steepest(uncovered, states + actions)
    return by_state + extra, by_action + extra


def _steepest(rise: Floats, run: Floats) -> float:
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.where(rise > 0, rise / run, 0).max())


def _apart(mdp: MDP, rows: Floats, means: Floats) -> Distances:
    """How far apart the laws of every two available pairs are."""
    both = np.outer(mdp.available, mdp.available)
    of_rewards = np.abs(means[:, None] - means) / mdp.reward_model.unit
    return Distances(of_rewards * both, squareform(pdist(rows, "cityblock")) * both)


def _excesses(mdp: MDP, means: Floats, apart: Distances, limits: Distances | tuple[float, float]) -> Distances:
    """By how much every two pairs are too far apart, in the units of `membership_tol`."""
    of_rewards = apart.rewards - limits[0]
    units = reward_edge_units(mdp, means)
    of_rewards /= units[0] if np.ptp(units) == 0 else np.maximum(units[:, None], units)
    return Distances(of_rewards, apart.transitions - limits[1])


def _metric(kind: str, some: Ints, count: int, points: Floats | None, matrix: Floats) -> Floats:
    """d from `some` states or actions to all: Euclidean if there are `points`, and otherwise the user's `matrix`."""
    given = len(matrix if points is None else points)
    if given != count:
        raise StructureError(f"Lipschitz places {given} {kind}s, but the MDP has {count}")
    if points is None:
        return matrix[some]
    points = points.reshape(count, -1)
    return cdist(points[some], points)


def _points(values: Any, name: str) -> Floats:
    points = finite(values, name)
    if points.ndim not in (1, 2) or points.size == 0:
        raise InputError(f"{name} must have the shape (count,) or (count, dimension)")
    return points


def _distance_matrix(values: Any, name: str) -> Floats:
    matrix = finite(values, name)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.size == 0:
        raise InputError(f"{name} must be a square matrix, not of shape {matrix.shape}")
    if matrix.min() < 0 or matrix.diagonal().any() or not np.allclose(matrix, matrix.T, rtol=1e-12, atol=0):
        raise InputError(f"{name} must be symmetric and not negative, with zeros on its diagonal")
    return matrix


def _round_up(value: float) -> str:
    """Six digits that still hold the MDP when the user types them in."""
    shown = f"{value:.6g}"
    if float(shown) >= value * (1 - 1e-12):
        return shown
    last_digit = 10 ** (np.floor(np.log10(value)) - 5)
    return f"{value + last_digit / 2:.6g}"
