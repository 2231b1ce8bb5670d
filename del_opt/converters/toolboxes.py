"""The layouts of pymdptoolbox, QuantEcon and statisticalrl. Sparse input stays sparse."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import numeric
from del_opt.converters.criteria import criterion_notes
from del_opt.converters.episodes import environment_mdp, read_episodic_table
from del_opt.converters.toy_text import endless_notes, require_no_idle_step, unwrapped
from del_opt.errors import InputError
from del_opt.model.alignment import Axis, aligned, has_labels, in_step, is_labelled
from del_opt.model.axes import require_next_state_last, sums_to_1
from del_opt.model.mdp import MDP, annotated
from del_opt.model.outcomes import indices_below
from del_opt.model.rewards import Bernoulli, Gaussian, RewardModel, checked_reward_model
from del_opt.model.validation import array_of, require_size

_SOLVER_KEEPS_MEANS = (
    "a pymdptoolbox solver keeps only the mean reward of each pair, and Joint needs the whole law. Pass the arrays "
    "that it was made from or, if each pair pays its mean for certain, from_mdptoolbox(solver.P, solver.R)."
)


def from_mdptoolbox(transitions: Any, rewards: Any = None, **options: Any) -> MDP:
    """Return the MDP that is given in pymdptoolbox's layout, which puts the action first.

    Args:
        transitions: (A, S, S), or MATLAB's (S, S, A); or A matrices (S, S), dense, sparse or labelled, in a list,
            a cell array or a dict by action; or, alone, a solver object.
        rewards: (S, A), (S,), or by transition in any layout of `transitions`. A tuple of A vectors is read
            by action, as a solver's `R` is.
        options: those of `MDP`, such as `reward_model`.

    >>> from_mdptoolbox([[[0, 1], [1, 0]]], [0.2, 0.6]).rewards.tolist()
    [[0.2], [0.6]]
    """
    notes = []
    if rewards is None:
        notes = criterion_notes(transitions)
        transitions, rewards = _attributes(transitions, ("P", "R"), "transitions and rewards, or a pymdptoolbox solver")
        if checked_reward_model(options.get("reward_model")).is_joint:
            raise InputError(_SOLVER_KEEPS_MEANS)

    transitions, rewards, options = _by_label(_listed(transitions), _listed(rewards), options)
    by_state = _state_first(transitions, "transitions")
    rewards = _rewards_state_first(rewards, n_states=by_state.shape[-1])
    return annotated(MDP(by_state, rewards, **options), *notes)


def _rewards_state_first(rewards: Any, n_states: int) -> Any:
    if isinstance(rewards, tuple) and all(isinstance(item, np.ndarray) and item.ndim == 1 for item in rewards):
        return array_of(rewards, "rewards").T
    if _has_sparse_items(rewards):
        return _state_first(rewards, "rewards")
    if sparse.issparse(rewards):
        return rewards

    dense = array_of(rewards, "rewards")
    if dense.ndim == 3:
        return _state_first(dense, "rewards")
    if n_states > 1 and dense.shape in ((n_states, 1), (1, n_states)):  # MATLAB has no vectors
        return dense.ravel()
    return dense


def _by_label(transitions: Any, rewards: Any, options: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    """Labelled matrices as arrays in one order, and the options with that order's labels."""
    states = Axis("state", options.get("state_labels"))
    actions = Axis("action", options.get("action_labels"))
    if isinstance(transitions, Mapping) and not has_labels(transitions):
        matrices = list(transitions.values())
        transitions = [matrices[at] for at in actions.order(transitions, "transitions")]
    named = has_labels(transitions) or actions.met is not None
    transitions = aligned(transitions, "transitions", actions, states, states)

    # One table is by state and action, and several are one for each action.
    by_action = not is_labelled(rewards) or (rewards.ndim == 2 and rewards.index.nlevels == 2)
    by_vector = isinstance(rewards, tuple)
    axes = (actions, states, states) if by_action else (states, actions)
    rewards = aligned(rewards, "rewards", *axes)
    if by_vector:
        rewards = tuple(rewards)

    found = {
        "available": aligned(options.get("available"), "available", states, actions),
        "state_labels": states.labels if named else states.declared,
        "action_labels": actions.labels if named else actions.declared,
    }
    return transitions, rewards, options | found


def _listed(matrices: Any) -> Any:
    """pymdptoolbox keeps its matrices in arrays of objects too, and a MATLAB cell is one with a spare axis."""
    if not (isinstance(matrices, np.ndarray) and matrices.dtype == object and matrices.ndim):
        return matrices
    is_cell = matrices.ndim == 2 and 1 in matrices.shape and np.ndim(next(matrices.flat, 0)) == 2
    return list(matrices.flat if is_cell else matrices)


def _has_sparse_items(matrices: Any) -> bool:
    return isinstance(matrices, list | tuple) and any(map(sparse.issparse, matrices))


def _state_first(matrices: Any, name: str) -> Any:
    """One matrix for each action, as (S, A, S) or as sparse (S*A, S)."""
    if sparse.issparse(matrices):
        raise InputError(f"{name} must be a list with one sparse matrix for each action; MDP takes a single (S*A, S)")
    if _has_sparse_items(matrices):
        return _sparse_state_first(matrices, name)
    return _dense_state_first(array_of(matrices, name), name)


def _dense_state_first(dense: np.ndarray, name: str) -> np.ndarray:
    shape = dense.shape
    is_cube = dense.ndim == 3
    if is_cube and name == "transitions":
        require_next_state_last(dense, name, wanted=(1, 0, 2))
    action_last = is_cube and shape[0] == shape[1]
    action_first = is_cube and shape[1] == shape[2]
    if action_last and not action_first:
        return dense.transpose(0, 2, 1)
    if not action_first:
        remedy = "; pass (S, A, S) to MDP itself" if is_cube and shape[0] == shape[2] else ""
        raise InputError(f"{name} must have the shape (S, S, A) or (A, S, S), not {shape}{remedy}")
    if name == "transitions" and action_last and sums_to_1(dense, 1) and not sums_to_1(dense, 2):
        raise InputError(
            "transitions looks like MATLAB's (S, S, A), which its shape cannot show when S = A. Pass "
            "transitions.transpose(2, 0, 1), and do the same to rewards by transition."
        )
    return dense.transpose(1, 0, 2)


def _sparse_state_first(matrices: Any, name: str) -> sparse.csr_array:
    blocks = [one if sparse.issparse(one) else array_of(one, name) for one in matrices]
    n_actions = len(blocks)
    n_states = max(blocks[0].shape, default=0)
    for action, block in enumerate(blocks):
        if block.shape != (n_states, n_states):
            raise InputError(f"{name}[{action}] has the shape {block.shape}, but must be {n_states, n_states}")
    require_size(n_states, n_actions)

    stacked = sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")
    rows_by_state = np.arange(n_actions * n_states).reshape(n_actions, n_states).T.ravel()
    return stacked[rows_by_state]


def from_quantecon(
    rewards: Any, transitions: Any = None, s_indices: Any = None, a_indices: Any = None, **options: Any
) -> MDP:
    """Return the MDP of a QuantEcon `DiscreteDP`, or of its arrays R and Q.

    Its `beta` is left out, with a note: `Episodic(mdp, discount=beta, start=...)` poses the discounted problem.

    Args:
        rewards: R as (S, A), or (L,) for L listed pairs, with −inf where an action is unavailable; or, alone,
            a `DiscreteDP`.
        transitions: Q as (S, A, S), or (L, S), dense or sparse.
        s_indices, a_indices: the state and the action of each listed pair.
        options: those of `MDP`, such as `reward_model`.
    """
    if transitions is None:
        names = ("R", "Q", "s_indices", "a_indices")
        arrays = _attributes(rewards, names, "R and Q, or a DiscreteDP")
        return annotated(_from_quantecon_arrays(*arrays, **options), *criterion_notes(rewards))
    return _from_quantecon_arrays(rewards, transitions, s_indices, a_indices, **options)


def _from_quantecon_arrays(rewards: Any, transitions: Any, s_indices: Any, a_indices: Any, /, **options: Any) -> MDP:
    if np.isscalar(s_indices):
        raise InputError("s_indices must be a list of states; leave out the discount factor")

    # Labelled tables are put in one order first.
    lists_pairs = s_indices is not None or a_indices is not None
    if lists_pairs:
        rewards, transitions, s_indices, a_indices = in_step(rewards, transitions, s_indices, a_indices)
        if is_labelled(transitions) and transitions.ndim == 2:
            states = Axis("state", options.get("state_labels"))
            transitions = transitions.iloc[:, states.order(transitions.columns, "Q")]
            options = options | {"state_labels": states.labels}
    elif has_labels(rewards) or has_labels(transitions):
        states = Axis("state", options.get("state_labels"))
        actions = Axis("action", options.get("action_labels"))
        transitions = aligned(transitions, "Q", states, actions, states)
        options = options | {"state_labels": states.labels, "action_labels": actions.labels}
        rewards = aligned(rewards, "R", states, actions)
        options["available"] = aligned(options.get("available"), "available", states, actions)

    rewards = array_of(rewards, "R")
    rows = transitions if sparse.issparse(transitions) else array_of(transitions, "Q")
    if lists_pairs:
        return MDP(*_from_listed_pairs(rewards, rows, s_indices, a_indices), **options)
    if sparse.issparse(rows) or rewards.ndim != 2 or rows.shape != (*rewards.shape, len(rewards)):
        if rows.ndim == 3:
            require_next_state_last(rows, "Q")
        raise InputError(
            f"R {rewards.shape} and Q {rows.shape} must have the shapes (S, A) and (S, A, S), "
            "or come with s_indices and a_indices"
        )
    unavailable = rewards[:, :, None] == -np.inf
    return MDP(np.where(unavailable, 0, rows), rewards, **options)


def _from_listed_pairs(rewards: np.ndarray, rows: Any, s_indices: Any, a_indices: Any) -> tuple[Any, np.ndarray]:
    if rows.ndim != 2 or rewards.shape != rows.shape[:1] or 0 in rows.shape:
        raise InputError(f"with indices, R {rewards.shape} and Q {rows.shape} must have the shapes (L,) and (L, S)")
    n_states = rows.shape[1]
    states = indices_below(s_indices, n_states, "s_indices")
    actions = indices_below(a_indices, 2**31, "a_indices")
    if not len(states) == len(actions) == len(rewards):
        raise InputError(f"s_indices and a_indices must each list {len(rewards)} pairs, as R does")
    n_actions = int(actions.max()) + 1
    require_size(n_states, n_actions)
    pairs = states * n_actions + actions
    times = np.bincount(pairs)
    if times.max() > 1:
        state, action = divmod(int(times.argmax()), n_actions)
        raise InputError(f"(state {state}, action {action}) is listed {times.max()} times")

    entries = sparse.coo_array(rows.astype(np.result_type(rows.dtype, np.float32)))
    kept = rewards[entries.row] != -np.inf
    places = (pairs[entries.row[kept]], entries.col[kept])
    by_pair = np.zeros(n_states * n_actions, dtype=rewards.dtype)
    by_pair[pairs] = rewards
    return sparse.csr_array((entries.data[kept], places), shape=(len(by_pair), n_states)), by_pair


def from_statisticalrl(env: Any, *, reward_model: RewardModel | None = None) -> MDP:
    """Return the MDP of a statisticalrl environment or bandit.

    Only the mean of each reward distribution is kept. Unless `reward_model` is given, normal rewards with one
    variance are `Gaussian`, other unbounded ones are refused, and the rest are `Bernoulli()`. Episodes and
    unreachable states are treated as in `from_gymnasium`.
    """
    bare = unwrapped(env)
    require_no_idle_step(env)
    convert = _from_arms if hasattr(bare, "arms") else _from_tables
    mdp = convert(bare, reward_model)
    return annotated(mdp, "Of the environment's reward distributions, only the means were kept.", *endless_notes(env))


def _from_arms(bandit: Any, reward_model: RewardModel | None) -> MDP:
    means = numeric([[_mean(arm) for arm in bandit.arms]], "the arms' means")
    stays = np.ones((*means.shape, 1))
    return MDP(stays, means, reward_model=reward_model or _model_of(list(bandit.arms)))


def _from_tables(env: Any, reward_model: RewardModel | None) -> MDP:
    listed, laws, initial = _attributes(env, ("P", "R", "isd"), "a statisticalrl environment")
    met = []

    @cache
    def mean_of(state: Any, action: Any) -> Any:
        law = laws[state][action]
        met.append(law)
        return _mean(law)

    def read(state: Any, action: Any, outcome: Any) -> tuple[Any, Any, Any, Any]:
        chance, next_state, done = outcome
        return chance, next_state, mean_of(state, action), done

    form = "(probability, next state, done), and a distribution at the same place in R"
    table = read_episodic_table(listed, read, form)
    mdp, _ = environment_mdp(table, initial, reward_model or _model_of(met))
    return mdp


def _model_of(laws: list[Any]) -> RewardModel:
    """The reward model that statisticalrl's own arms, or SciPy's frozen distributions, belong to."""
    families = [_family(law) for law in laws]
    if set(families) <= {"gaussian", "norm", "normal"}:
        variances = {_variance(law) for law in laws}
        if len(variances) == 1 and min(variances) > 0:
            return Gaussian(min(variances) ** 0.5)
    for family, law in zip(families, laws, strict=True):
        unbounded = hasattr(law, "support") and not np.isfinite(law.support()).all()
        if unbounded or family in ("gaussian", "exponential") or getattr(law, "trunc", 0) > 1:
            raise InputError(
                f"the environment has {family} rewards, which are neither within [0, 1] nor all normal with one "
                "variance. Say which question to ask, as with reward_model=Gaussian(sigma)."
            )
    return Bernoulli()


def _family(law: Any) -> str:
    of_scipy = getattr(law, "dist", None)
    return getattr(of_scipy, "name", type(law).__name__).lower()


def _variance(law: Any) -> float:
    variance = law.variance if hasattr(law, "variance") else law.var
    return float(_called(variance))


def _called(value: Any) -> Any:
    return value() if callable(value) else value


def _mean(law: Any) -> Any:
    return _called(getattr(law, "mean", law))


def _attributes(source: Any, names: tuple[str, ...], expected: str) -> list[Any]:
    for name in names:
        if not hasattr(source, name):
            raise InputError(f"expected {expected}, but this {type(source).__name__} has no attribute {name}")
    return [getattr(source, name) for name in names]
