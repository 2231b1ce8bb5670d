"""Calls of a user's `build`, in a form in which the laws at different θ can be compared."""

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

_MOST_SIGNALS = 2**22  # distinct (reward, observation)


class Evaluation(NamedTuple):
    """What `build` gives at one θ. Its rows need not sum to 1, since one parameter may be varied alone."""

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
    """The sorted union. Most evaluations have the same outcomes, which spares the sort."""
    check_time()
    return first if np.array_equal(first, second) else np.union1d(first, second)


class Evaluator:
    """Calls `build`, and numbers the outcomes of MDPs with the states, actions and reward model of `mdp`."""

    def __init__(self, build: Callable[[Floats], Any], mdp: MDP) -> None:
        self.build = build
        self.mdp = mdp
        self._width = _MOST_SIGNALS if mdp.reward_model.is_joint else 1
        self._signals: dict[tuple[float, Any], int] = {}
        """A number for each (reward, observation) of a joint law."""

    def at(self, theta: Floats) -> Evaluation:
        with warnings.catch_warnings(action="ignore", category=DelOptWarning), np.errstate(all="ignore"):
            built = self.build(theta.copy())
        if isinstance(built, MDP):
            if built.row_error > max(1e-10, self.mdp.row_error, built.precision / 2) * 2:
                raise InputError("its rows do not sum to 1")
            return self.of_mdp(built)
        if not (isinstance(built, tuple | list) and len(built) == 2):
            raise StructureError(f"build must return (transitions, rewards) or an MDP, not {type(built).__name__}")
        return self._of_arrays(*built)

    def of_mdp(self, mdp: MDP) -> Evaluation:
        self._require_size(mdp.kernel)
        if self.mdp.reward_model.is_joint and mdp.outcomes is not None:
            return self.of_laws(mdp.outcomes, mdp.rewards.ravel(), mdp.precision, mdp.observations)
        return self._of_arrays(mdp.kernel, mdp.rewards)._replace(precision=mdp.precision)

    def _of_arrays(self, transitions: Any, rewards: Any) -> Evaluation:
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

    def of_laws(self, laws: Outcomes, means: Floats, precision: float, observations: Any = None) -> Evaluation:
        available = self.mdp.available.ravel()
        pairs = entry_rows(laws.indptr)
        keys = (pairs * self.mdp.n_states + laws.next_states) * self._width
        if self.mdp.reward_model.is_joint:
            seen = [None] * len(keys) if observations is None else observations.tolist()
            signals = zip(laws.rewards.tolist(), seen, strict=True)
            keys += np.array(
                [self._signals.setdefault(signal, len(self._signals)) for signal in signals], dtype=np.int64
            )
            if len(self._signals) > _MOST_SIGNALS:
                raise StructureError(f"build gives over {_MOST_SIGNALS:,} distinct rewards and observations")
        counted = available[pairs] & (laws.probabilities != 0)
        keys, places = np.unique(keys[counted], return_inverse=True)
        evaluation = Evaluation(
            keys, totals_by(places, laws.probabilities[counted]), np.where(available, means, 0), precision
        )
        if not (len(keys) and np.isfinite(evaluation.chances).all() and np.isfinite(evaluation.means).all()):
            raise InputError("it gives no moves, or numbers that are not finite")
        return evaluation

    def owners(self, keys: Ints) -> Ints:
        return keys // (self._width * self.mdp.n_states)

    def laws(self, keys: Ints, chances: Floats) -> tuple[Outcomes, np.ndarray | None]:
        """These outcomes as laws, and their observations if they have any."""
        moves, signals = np.divmod(keys, self._width)
        indptr = np.searchsorted(self.owners(keys), np.arange(self.mdp.available.size + 1))
        laws = Outcomes(indptr, moves % self.mdp.n_states, chances, np.zeros(0))
        if not self.mdp.reward_model.is_joint:
            return laws, None
        paid, seen = zip(*self._signals, strict=True)
        observations = None if self.mdp.observations is None else np.array(seen, dtype=object)[signals]
        return laws._replace(rewards=np.array(paid)[signals]), observations

    def _require_size(self, kernel: sparse.csr_array) -> None:
        if kernel.shape != self.mdp.kernel.shape:
            n_pairs, n_states = kernel.shape
            raise StructureError(
                f"build gives {n_states} states and {n_pairs // n_states} actions, "
                f"but the MDP has {self.mdp.n_states} and {self.mdp.n_actions}"
            )
