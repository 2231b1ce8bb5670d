"""Lipschitz and Hölder structure: nearby pairs have similar laws.

With ℓ(i, j) = L d(x, x′)^α + L′ d(a, a′)^α′, Φ holds the MDPs with ‖p(·|i) − p(·|j)‖₁ ≤ ℓ(i, j) and
|r(i) − r(j)| ≤ ℓ(i, j). Bounded rewards are rescaled to [0, 1] first; Gaussian ones count as they are.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist, squareform

from del_opt._support.arrays import Floats, finite, number
from del_opt._support.size_limits import require_within
from del_opt.errors import InputError, StructureError
from del_opt.model.mdp import MDP, require_mdp
from del_opt.structures.base import METHODS, Distances, Structure
from del_opt.structures.lipschitz_edges import RewardEdges, TransitionEdges, reward_edge_units, widest_distances
from del_opt.structures.membership import membership_tol
from del_opt.structures.region import LazyConstraints


@dataclass(frozen=True)
class LipschitzConstants:
    """The least constants that hold an MDP; inf if two pairs at one point differ."""

    L: float
    L_action: float
    """With `L`: the least that hold rewards and transitions together."""
    L_transition: float
    L_transition_action: float
    L_reward: float
    L_reward_action: float


@dataclass(frozen=True, eq=False, repr=False)
class Lipschitz(Structure):
    """Rewards and transitions are Lipschitz, or Hölder, in the state and the action.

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
        for name in ("L", "L_action", "L_reward", "L_reward_action"):
            if name == "L" or fields[name] is not None:
                fields[name] = number(fields[name], name, least=0)
        for name in ("alpha", "alpha_action"):
            fields[name] = number(fields[name], name, above=0)
        for kind in ("state", "action"):
            points = f"{kind}_points"
            distances = f"{kind}_distances"
            if (fields[points] is None) == (fields[distances] is None):
                raise InputError(f"Lipschitz needs either {points} or {distances}, and not both")
            if fields[points] is not None:
                fields[points] = finite(fields[points], points)
                if fields[points].ndim not in (1, 2) or fields[points].size == 0:
                    raise InputError(f"{points} must have the shape (count,) or (count, dimension)")
            else:
                fields[distances] = _distance_matrix(fields[distances], distances)

    @property
    def constants(self) -> dict[str, tuple[float, float]]:
        """(L, L′) for "rewards" and for "transitions", with the defaults filled in."""
        action = self.L if self.L_action is None else self.L_action
        return {
            "rewards": (
                self.L if self.L_reward is None else self.L_reward,
                action if self.L_reward_action is None else self.L_reward_action,
            ),
            "transitions": (self.L, action),
        }

    def separations(self, n_states: int, n_actions: int) -> tuple[Floats, Floats]:
        """d(x, x′)^α as (S, 1, S, 1) and d(a, a′)^α′ as (1, A, 1, A), which broadcast over two pairs."""
        require_within("lipschitz_pairs", n_states * n_actions, "Unstructured() gives an upper estimate at any size.")
        found = []
        for kind, count, exponent in (("state", n_states, self.alpha), ("action", n_actions, self.alpha_action)):
            points = getattr(self, f"{kind}_points")
            matrix = getattr(self, f"{kind}_distances")
            given = len(matrix if points is None else points)
            if given != count:
                raise StructureError(f"Lipschitz places {given} {kind}s, but the MDP has {count}")
            found.append((matrix if points is None else squareform(pdist(points.reshape(count, -1)))) ** exponent)
        return found[0][:, None, :, None], found[1][None, :, None, :]

    def distances(self, n_states: int, n_actions: int) -> Distances:
        states, actions = self.separations(n_states, n_actions)
        shape = (n_states * n_actions,) * 2
        return Distances(**{kind: (a * states + b * actions).reshape(shape) for kind, (a, b) in self.constants.items()})

    def lazy_constraints(self, mdp: MDP) -> list[LazyConstraints]:
        limits = self.distances(mdp.n_states, mdp.n_actions)
        return [RewardEdges(mdp, limits.rewards), TransitionEdges(mdp, limits.transitions)]

    def violation(self, mdp: MDP, rows: Floats, means: Floats) -> float:
        limits = self.distances(mdp.n_states, mdp.n_actions)
        return max(float(excess.max()) for excess in _excesses(mdp, means, _apart(mdp, rows, means), limits))

    def tight_pairs(self, mdp: MDP, close: float) -> tuple[int, int] | None:
        """Two pairs that `mdp` puts within `close` of as far apart as they may be, where that restricts them."""
        limits = self.distances(mdp.n_states, mdp.n_actions)
        idle_from = widest_distances(mdp)
        both = np.triu(np.outer(mdp.available, mdp.available), 1)
        excesses = _excesses(mdp, mdp.rewards, _apart(mdp, mdp.dense_kernel(), mdp.rewards.ravel()), limits)
        for excess, most, idle in zip(excesses, limits, idle_from, strict=True):
            if (tight := both & (excess >= -close) & (most < idle)).any():
                return divmod(int(tight.argmax()), mdp.available.size)
        return None

    def check(self, mdp: MDP) -> None:
        limits = self.distances(mdp.n_states, mdp.n_actions)
        apart = _apart(mdp, mdp.dense_kernel(), mdp.rewards.ravel())
        excesses = _excesses(mdp, mdp.rewards, apart, limits)
        worst = [float(excess.max()) for excess in excesses]
        if max(worst) <= membership_tol(mdp):
            return
        kind = int(np.argmax(worst))
        first, second = divmod(int(excesses[kind].argmax()), mdp.available.size)
        least = self._least_constants(mdp, apart)
        remedy = (
            f"The least constants that would do are L={_round_up(least.L)} and L_action={_round_up(least.L_action)}."
            if np.isfinite(least.L + least.L_action)
            else "No constants would do: two pairs at the same point differ."
        )
        raise StructureError(
            f"the MDP is not in this Lipschitz structure: the {Distances._fields[kind]} of {mdp.pair_name(first)} and "
            f"{mdp.pair_name(second)} are {apart[kind][first, second]:.6g} apart, where "
            f"{limits[kind][first, second]:.6g} is allowed. {remedy}"
        )

    def _least_constants(self, mdp: MDP, apart: Distances) -> LipschitzConstants:
        states, actions = self.separations(mdp.n_states, mdp.n_actions)
        # What rounding explains needs no constant, not even between two pairs at one point.
        beyond_rounding = (excess > membership_tol(mdp) for excess in _excesses(mdp, mdp.rewards, apart, (0.0, 0.0)))
        apart = Distances(*(found * real for found, real in zip(apart, beyond_rounding, strict=True)))

        def steepest(rise: Floats, run: Floats) -> float:
            with np.errstate(divide="ignore", invalid="ignore"):
                return float(np.where(rise > 0, rise / run, 0).max())

        def least(found: Floats) -> tuple[float, float]:
            found = found.reshape(*mdp.available.shape * 2)
            by_state = steepest(np.where(actions == 0, found, 0), states)
            by_action = steepest(np.where(states == 0, found, 0), actions)
            if np.isinf(by_state + by_action):
                return by_state, by_action
            # Needed only where an unavailable pair breaks the path from (x, a) through (x′, a) to (x′, a′).
            extra = steepest((1 - 1e-10) * found - by_state * states - by_action * actions, states + actions)
            return by_state + extra, by_action + extra

        return LipschitzConstants(*least(np.maximum(*apart)), *least(apart.transitions), *least(apart.rewards))


def least_lipschitz_constants(
    mdp: MDP, state_points: Any = None, action_points: Any = None, **geometry: Any
) -> LipschitzConstants:
    """The least constants with which `Lipschitz` holds `mdp`.

    `geometry` takes the exponents and distance matrices of `Lipschitz`.

    >>> bandit = MDP([[[1.0]] * 3], [[0.25, 0.5, 1.0]])
    >>> least_lipschitz_constants(bandit, [0], [0, 1, 2]).L_action
    0.5
    """
    require_mdp(mdp)
    structure = Lipschitz(state_points, action_points, **geometry)
    structure.separations(mdp.n_states, mdp.n_actions)  # refuses a misfit before the comparison
    return structure._least_constants(mdp, _apart(mdp, mdp.dense_kernel(), mdp.rewards.ravel()))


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
    return shown if float(shown) >= value * (1 - 1e-12) else f"{value + 10 ** (np.floor(np.log10(value)) - 5) / 2:.6g}"
