"""What a user's `build` returns, in a form in which the laws at different θ can be compared."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, entry_rows, totals_by
from del_opt._support.cutoff import check_time
from del_opt.errors import DelOptWarning, InputError, StructureError
from del_opt.model import validation
from del_opt.model.mdp import MDP
from del_opt.model.outcomes import Outcomes, arranged_rewards

_MOST_SIGHTS = 2**22  # distinct (reward, observation)


class Reading(NamedTuple):
    """The outcomes of all pairs. They need not be laws: a direction may be probed that θ cannot take alone."""

    keys: Ints
    """A number for each outcome, in rising order."""
    chances: Floats
    means: Floats
    precision: float

    def chances_at(self, keys: Ints) -> Floats:
        """Those of these outcomes, in rising order; 0 for any that it lacks."""
        if np.array_equal(keys, self.keys):
            return self.chances
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.chances[places], 0.0)


def keys_in_either(first: Ints, second: Ints) -> Ints:
    """Most readings have the same outcomes, which spares the sort."""
    check_time()
    return first if np.array_equal(first, second) else np.union1d(first, second)


class Reader:
    """Calls `build`, and numbers the outcomes of MDPs with the states, actions and reward model of `mdp`."""

    def __init__(self, build: Callable[[Floats], Any], mdp: MDP) -> None:
        self.build = build
        self.mdp = mdp
        self._width = _MOST_SIGHTS if mdp.reward_model.is_joint else 1
        self._sights: dict[tuple[float, Any], int] = {}
        """A number for each (reward, observation) of a joint law."""

    def at(self, theta: Floats) -> Reading:
        with warnings.catch_warnings(action="ignore", category=DelOptWarning), np.errstate(all="ignore"):
            built = self.build(theta.copy())
        if isinstance(built, MDP):
            if built.row_error > max(1e-10, self.mdp.row_error, built.precision / 2) * 2:
                raise InputError("its rows do not sum to 1")
            return self.of_mdp(built)
        if not (isinstance(built, tuple | list) and len(built) == 2):
            raise StructureError(f"build must return (transitions, rewards) or an MDP, not {type(built).__name__}")
        return self._of_arrays(*built)

    def of_mdp(self, mdp: MDP) -> Reading:
        self._require_size(mdp.kernel)
        if self.mdp.reward_model.is_joint and mdp.outcomes is not None:
            return self.of_laws(mdp.outcomes, mdp.rewards.ravel(), mdp.precision, mdp.observations)
        return self._of_arrays(mdp.kernel, mdp.rewards)._replace(precision=mdp.precision)

    def _of_arrays(self, transitions: Any, rewards: Any) -> Reading:
        kernel, _, precision = validation.kernel_of(transitions)
        self._require_size(kernel)
        given = arranged_rewards(rewards, kernel, self.mdp.reward_model)
        if not isinstance(given, Outcomes):
            laws = Outcomes(kernel.indptr, kernel.indices, kernel.data, kernel.data[:0])
            return self.of_laws(laws, given.astype(np.float64), max(precision, validation.precision_of(given)))
        precision = max(precision, validation.precision_of(given.rewards))
        laws = given._replace(rewards=given.rewards.astype(np.float64))
        means = totals_by(entry_rows(laws.indptr), laws.probabilities * laws.rewards, kernel.shape[0])
        return self.of_laws(laws, means, precision)

    def of_laws(self, laws: Outcomes, means: Floats, precision: float, observations: Any = None) -> Reading:
        available = self.mdp.available.ravel()
        pairs = entry_rows(laws.indptr)
        keys = (pairs * self.mdp.n_states + laws.next_states) * self._width
        if self.mdp.reward_model.is_joint:
            seen = [None] * len(keys) if observations is None else observations.tolist()
            sights = zip(laws.rewards.tolist(), seen, strict=True)
            keys += np.array([self._sights.setdefault(sight, len(self._sights)) for sight in sights], dtype=np.int64)
            if len(self._sights) > _MOST_SIGHTS:
                raise StructureError(f"build gives over {_MOST_SIGHTS:,} distinct rewards and observations")
        counted = available[pairs] & (laws.probabilities != 0)
        keys, places = np.unique(keys[counted], return_inverse=True)
        reading = Reading(
            keys, totals_by(places, laws.probabilities[counted]), np.where(available, means, 0), precision
        )
        if not (len(keys) and np.isfinite(reading.chances).all() and np.isfinite(reading.means).all()):
            raise InputError("it gives no moves, or numbers that are not finite")
        return reading

    def owners(self, keys: Ints) -> Ints:
        return keys // (self._width * self.mdp.n_states)

    def laws(self, keys: Ints, chances: Floats) -> tuple[Outcomes, np.ndarray | None]:
        """These outcomes as laws, and their observations if they have any."""
        moves, sights = np.divmod(keys, self._width)
        indptr = np.searchsorted(self.owners(keys), np.arange(self.mdp.available.size + 1))
        laws = Outcomes(indptr, moves % self.mdp.n_states, chances, np.zeros(0))
        if not self.mdp.reward_model.is_joint:
            return laws, None
        paid, seen = zip(*self._sights, strict=True)
        observations = None if self.mdp.observations is None else np.array(seen, dtype=object)[sights]
        return laws._replace(rewards=np.array(paid)[sights]), observations

    def _require_size(self, kernel: sparse.csr_array) -> None:
        if kernel.shape != self.mdp.kernel.shape:
            n_pairs, n_states = kernel.shape
            raise StructureError(
                f"build gives {n_states} states and {n_pairs // n_states} actions, "
                f"but the MDP has {self.mdp.n_states} and {self.mdp.n_actions}"
            )
