"""The layouts of pymdptoolbox, QuantEcon and statisticalrl. Sparse input stays sparse."""

from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from del_opt.arrays import numeric
from del_opt.converters.episodes import continuing_mdp, read_episodic_table
from del_opt.converters.toy_text import unwrapped
from del_opt.errors import InputError
from del_opt.mdp import MDP, annotated
from del_opt.outcomes import indices_below
from del_opt.rewards import Bernoulli, RewardModel
from del_opt.validation import array_of, require_size


def from_mdptoolbox(transitions: Any, rewards: Any = None, **options: Any) -> MDP:
    """The MDP in pymdptoolbox's layout, which puts the action first.

    Args:
        transitions: (A, S, S), or a list of A matrices (S, S), dense or sparse; or, alone, a solver object.
        rewards: (S, A), (S,), or by transition in any layout of `transitions`. A tuple of A vectors is read
            by action, as a solver's `R` is.
        options: those of `MDP`, such as `reward_model`.

    >>> from_mdptoolbox([[[0, 1], [1, 0]]], [0.2, 0.6]).rewards.tolist()
    [[0.2], [0.6]]
    """
    if rewards is None:
        transitions, rewards = _attributes(transitions, ("P", "R"), "transitions and rewards, or a pymdptoolbox solver")
    by_state = _state_first(transitions, "transitions")
    if isinstance(rewards, tuple) and all(isinstance(item, np.ndarray) and item.ndim == 1 for item in rewards):
        rewards = array_of(rewards, "rewards").T
    elif _has_sparse_items(rewards):
        rewards = _state_first(rewards, "rewards")
    elif not sparse.issparse(rewards):
        rewards = array_of(_listed(rewards), "rewards")
        rewards = _state_first(rewards, "rewards") if rewards.ndim == 3 else rewards
    return MDP(by_state, rewards, **options)


def _listed(matrices: Any) -> Any:
    """pymdptoolbox also keeps its matrices in arrays of objects."""
    return (
        list(matrices) if isinstance(matrices, np.ndarray) and matrices.dtype == object and matrices.ndim else matrices
    )


def _has_sparse_items(matrices: Any) -> bool:
    return isinstance(listed := _listed(matrices), list | tuple) and any(map(sparse.issparse, listed))


def _state_first(matrices: Any, name: str) -> Any:
    """One matrix for each action, as (S, A, S) or as sparse (S*A, S)."""
    if sparse.issparse(matrices):
        raise InputError(f"{name} must be a list with one sparse matrix for each action; MDP takes a single (S*A, S)")
    if not _has_sparse_items(matrices):
        dense = array_of(_listed(matrices), name)
        if dense.ndim != 3 or dense.shape[1] != dense.shape[2]:
            remedy = "; pass (S, A, S) to MDP itself" * (dense.ndim == 3 and dense.shape[0] == dense.shape[2])
            raise InputError(f"{name} must have the shape (A, S, S), not {dense.shape}{remedy}")
        return dense.transpose(1, 0, 2)
    blocks = [one if sparse.issparse(one) else array_of(one, name) for one in matrices]
    n_actions, n_states = len(blocks), max(blocks[0].shape, default=0)
    for action, block in enumerate(blocks):
        if block.shape != (n_states, n_states):
            raise InputError(f"{name}[{action}] has the shape {block.shape}, but must be {n_states, n_states}")
    require_size(n_states, n_actions)
    stacked = sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")
    return stacked[np.arange(n_actions * n_states).reshape(n_actions, n_states).T.ravel()]


def from_quantecon(
    rewards: Any, transitions: Any = None, s_indices: Any = None, a_indices: Any = None, **options: Any
) -> MDP:
    """The MDP of a QuantEcon `DiscreteDP`, or of its arrays R and Q. The discount factor plays no part.

    Args:
        rewards: R as (S, A), or (L,) for L listed pairs, with −inf where an action is unavailable; or, alone,
            a `DiscreteDP`.
        transitions: Q as (S, A, S), or (L, S), dense or sparse.
        s_indices, a_indices: the state and the action of each listed pair.
        options: those of `MDP`, such as `reward_model`.
    """
    if transitions is None:
        names = ("R", "Q", "s_indices", "a_indices")
        rewards, transitions, s_indices, a_indices = _attributes(rewards, names, "R and Q, or a DiscreteDP")
    if np.isscalar(s_indices):
        raise InputError("s_indices must be a list of states; leave out the discount factor")
    rewards = array_of(rewards, "R")
    rows = transitions if sparse.issparse(transitions) else array_of(transitions, "Q")
    if s_indices is not None or a_indices is not None:
        return MDP(*_from_listed_pairs(rewards, rows, s_indices, a_indices), **options)
    if sparse.issparse(rows) or rewards.ndim != 2 or rows.shape != (*rewards.shape, len(rewards)):
        raise InputError(
            f"R {rewards.shape} and Q {rows.shape} must have the shapes (S, A) and (S, A, S), "
            "or come with s_indices and a_indices"
        )
    return MDP(np.where(rewards[:, :, None] == -np.inf, 0, rows), rewards, **options)


def _from_listed_pairs(rewards: np.ndarray, rows: Any, s_indices: Any, a_indices: Any) -> tuple[Any, np.ndarray]:
    if rows.ndim != 2 or rewards.shape != rows.shape[:1] or 0 in rows.shape:
        raise InputError(f"with indices, R {rewards.shape} and Q {rows.shape} must have the shapes (L,) and (L, S)")
    n_states = rows.shape[1]
    states, actions = indices_below(s_indices, n_states, "s_indices"), indices_below(a_indices, 2**31, "a_indices")
    if not len(states) == len(actions) == len(rewards):
        raise InputError(f"s_indices and a_indices must each list {len(rewards)} pairs, as R does")
    n_actions = int(actions.max()) + 1
    require_size(n_states, n_actions)
    pairs = states * n_actions + actions
    if (times := np.bincount(pairs)).max() > 1:
        state, action = divmod(int(times.argmax()), n_actions)
        raise InputError(f"(state {state}, action {action}) is listed {times.max()} times")
    entries = sparse.coo_array(rows.astype(np.result_type(rows.dtype, np.float32)))
    kept = rewards[entries.row] != -np.inf
    places = (pairs[entries.row[kept]], entries.col[kept])
    by_pair = np.zeros(n_states * n_actions, dtype=rewards.dtype)
    by_pair[pairs] = rewards
    return sparse.csr_array((entries.data[kept], places), shape=(len(by_pair), n_states)), by_pair


def from_statisticalrl(env: Any, *, reward_model: RewardModel | None = None) -> MDP:
    """The MDP of a statisticalrl environment or bandit.

    Only the mean of each reward distribution is kept; `reward_model` is `Bernoulli()` unless given. Episodes
    and unreachable states are treated as in `from_gymnasium`.
    """
    bare, model = unwrapped(env), Bernoulli() if reward_model is None else reward_model
    if hasattr(bare, "arms"):
        means = numeric([[_mean(arm) for arm in bare.arms]], "the arms' means")
        mdp = MDP(np.ones((*means.shape, 1)), means, reward_model=model)
    else:
        listed, laws, initial = _attributes(bare, ("P", "R", "isd"), "a statisticalrl environment")
        mean_of = cache(lambda state, action: _mean(laws[state][action]))

        def read(state: Any, action: Any, outcome: Any) -> tuple[Any, Any, Any, Any]:
            chance, next_state, done = outcome
            return chance, next_state, mean_of(state, action), done

        form = "(probability, next state, done), and a distribution at the same place in R"
        mdp, _ = continuing_mdp(read_episodic_table(listed, read, form), initial, model)
    return annotated(mdp, "Of the environment's reward distributions, only the means were kept.")


def _mean(law: Any) -> Any:
    mean = getattr(law, "mean", law)
    return mean() if callable(mean) else mean


def _attributes(source: Any, names: tuple[str, ...], expected: str) -> list[Any]:
    for name in names:
        if not hasattr(source, name):
            raise InputError(f"expected {expected}, but this {type(source).__name__} has no attribute {name}")
    return [getattr(source, name) for name in names]
