"""Finite laws of (reward, next state), and the shapes in which rewards may be given."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, entry_rows, numeric
from del_opt.errors import InputError
from del_opt.model.rewards import RewardModel
from del_opt.model.validation import EXACT_SUM, array_of


class Outcomes(NamedTuple):
    """Finite laws of (reward, next state): those of pair i are the entries indptr[i]:indptr[i + 1]."""

    indptr: Ints
    next_states: Ints
    probabilities: Floats
    rewards: Floats

    def kernel(self, n_states: int) -> sparse.csr_array:
        """A view of the laws of the next state, in which a next state may repeat."""
        chances = self.probabilities.astype(np.float32) if self.probabilities.itemsize < 4 else self.probabilities
        return sparse.csr_array((chances, self.next_states, self.indptr), shape=(len(self.indptr) - 1, n_states))

    def mean_rewards(self) -> Floats:
        pairs = entry_rows(self.indptr)
        first = np.zeros(len(self.indptr) - 1)
        # Averaging the excess over a pair's first reward keeps a constant reward exact.
        first[pairs] = self.rewards[self.indptr[pairs]]
        # But not over a rare penalty, which would take the digits of the other rewards.
        first[np.abs(first) > 1e6 * np.bincount(pairs, self.probabilities * np.abs(self.rewards), len(first))] = 0
        return first + np.bincount(pairs, self.probabilities * (self.rewards - first[pairs]), len(first))


def indices_below(column: Any, count: float, name: str) -> Ints:
    """A list of whole numbers from 0 to `count` − 1, as integers."""
    index = array_of(column, name)
    if index.ndim != 1:
        raise InputError(f"{name} must be a list of indices, but has the shape {index.shape}")
    valid = (index >= 0) & (index < np.float64(count)) & (index == np.floor(index))
    if not valid.all():
        at = int(np.argmin(valid))
        raise InputError(f"{name}[{at}] is {index[at]}, not an index from 0 to {count - 1:.0f}")
    return index.astype(np.int64)


def sorted_outcomes(columns: list[Any], shape: tuple[int, int]) -> Outcomes:
    """Five columns as laws, sorted by next state and reward. The numbers are not checked yet."""
    states, actions, next_states, probabilities, rewards = columns
    n_states, n_actions = shape
    states = indices_below(states, n_states, "states")
    actions = indices_below(actions, n_actions, "actions")
    next_states = indices_below(next_states, n_states, "next_states")
    chances = array_of(probabilities, "probabilities")
    paid = array_of(rewards, "rewards")
    shapes = [column.shape for column in (states, actions, next_states, chances, paid)]
    if len(set(shapes)) > 1:
        raise InputError(f"the five columns of outcomes must be lists of one length, but have the shapes {shapes}")
    if n_states > 2 * len(states) + 1000:  # a tiny file must not take the memory of a large model
        raise InputError(f"there are {n_states:,} states and only {len(states):,} outcomes, so some have no action")
    pairs = states * n_actions + actions
    order = np.lexsort((paid, pairs * n_states + next_states))
    chances = chances.astype(chances.dtype.newbyteorder("="), copy=False)
    return Outcomes(_starts(pairs, n_states * n_actions), next_states[order], chances[order], paid[order])


def merged_outcomes(pairs: Ints, next_states: Ints, chances: Floats, rewards: Floats, n_pairs: int) -> Outcomes:
    """Sorted entries as laws that sum to 1, with equal outcomes summed."""
    firsts = np.flatnonzero(np.r_[True, (np.diff(pairs) != 0) | (np.diff(next_states) != 0) | (np.diff(rewards) != 0)])
    pairs = pairs[firsts]
    chances = np.add.reduceat(chances.astype(np.float64), firsts)
    sums = np.bincount(pairs, chances, n_pairs)
    chances /= np.where(np.abs(sums - 1) > EXACT_SUM, sums, 1)[pairs]
    return Outcomes(
        _starts(pairs, n_pairs).astype(np.int32), next_states[firsts].astype(np.int32), chances, rewards[firsts]
    )


def _starts(pairs: Ints, n_pairs: int) -> Ints:
    return np.concatenate([[0], np.cumsum(np.bincount(pairs, minlength=n_pairs))])


def arranged_rewards(given: Any, kernel: sparse.csr_array, model: RewardModel) -> Outcomes | np.ndarray:
    """Rewards by state, by pair or by transition, as one for each pair, or as laws where those matter."""
    n_pairs, n_states = kernel.shape
    shape = (n_states, n_pairs // n_states)
    is_sparse = sparse.issparse(given)
    rewards: Any = given if is_sparse else array_of(given, "rewards")
    if rewards.shape in (shape, shape[:1], (n_pairs,)):
        flat = numeric(rewards.toarray() if is_sparse else rewards, "rewards").ravel()
        by_pair = np.repeat(flat, n_pairs // len(flat))
        if not model.is_joint:
            return by_pair
        paid = by_pair[entry_rows(kernel.indptr)]
    elif rewards.shape in ((*shape, n_states), kernel.shape):
        table = rewards.reshape(kernel.shape)
        table = sparse.csr_array(table) if is_sparse else table
        paid = numeric(table[entry_rows(kernel.indptr), kernel.indices], "rewards")
    else:
        remedies = {
            shape[::-1]: "; pass rewards.T",
            (shape[1], n_states, n_states): "; pass rewards.transpose(1, 0, 2)",
            (n_states, n_states, shape[1]): "; pass rewards.transpose(0, 2, 1)",
        }
        raise InputError(
            f"rewards has the shape {rewards.shape}, but must be {shape} by pair, {shape[:1]} by state, "
            f"or {(*shape, n_states)} by transition{remedies.get(rewards.shape, '')}"
        )
    return Outcomes(kernel.indptr, kernel.indices, kernel.data, paid)
