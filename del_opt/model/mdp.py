"""The MDP φ = (p, r): immutable, validated, and stored with one sparse row for each pair."""

import warnings
from collections.abc import Iterable, Sequence
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints, entry_rows, integer, number, read_only
from del_opt._support.size_limits import require_within
from del_opt.errors import DelOptWarning, InputError
from del_opt.model import validation
from del_opt.model.alignment import Axis, aligned, has_labels, in_step
from del_opt.model.labels import position_of, same_labels
from del_opt.model.observations import Observed, observation_labels, require_joint, same_observations
from del_opt.model.outcomes import Outcomes, arranged_rewards, merged_outcomes, observations_at, sorted_outcomes
from del_opt.model.rewards import RewardModel, checked_reward_model
from del_opt.model.validation import Label


class Rescaled(NamedTuple):
    """Where rescaled rows alone make an MDP's `precision` coarse."""

    pairs: Ints
    """The pairs x*A + a whose rows those are."""
    precision: float
    """That of the rewards and of the other rows."""


class MDP:
    """A finite average-reward MDP.

    Args:
        transitions: (S, A, S) array, or scipy.sparse (S*A, S) with row x*A + a. An all-zero row is an
            unavailable action.
        rewards: means by pair (S, A), by state (S,), or by transition, shaped as `transitions`.
        reward_model: `Bernoulli()` on [0, 1] unless given.
        state_labels, action_labels: distinct texts or integers, shown in every output.
        available: (S, A) booleans, to switch actions off.
        precision: the relative rounding error of the numbers, which sets the default `tie_tol`. By
            default it is that of their floating-point type.

    pandas frames and series are aligned by their labels.

    Attributes:
        n_states: S.
        n_actions: A.
        kernel: p as sparse (S*A, S), whichever way it was given. The rows of unavailable pairs are empty.
        transitions: p in the form that it was given.
        rewards: r, the mean rewards as (S, A); 0 at unavailable pairs.
        available: the (S, A) mask of the pairs that may be played.
        reward_model: the family of the laws of the rewards.
        reward_scale: the size of an ordinary difference of rewards.
        outcomes: the joint laws under the `Joint` reward model, and otherwise None.
        observations: what is seen of each entry of `outcomes` besides its reward and next state, or None.
        state_labels: the states' labels, or 0, 1, 2, ... if none were given.
        action_labels: the same for the actions.
        is_sparse: whether `transitions` is sparse.
        precision: the relative rounding error of the numbers.
        row_error: how far from 1 a row's sum was before it was rescaled.
        notes: what was mended, dropped or added on the way from the input; results repeat these.

    >>> mdp = MDP([[[1.0], [1.0]]], [[0.9, 0.5]], action_labels=["best", "other"])
    >>> mdp.n_states, mdp.n_actions, mdp.pair_name(1)
    (1, 2, "(state 0, action 'other')")
    """

    n_states: int
    n_actions: int
    kernel: sparse.csr_array
    rewards: Floats
    available: Bools
    reward_model: RewardModel
    outcomes: Outcomes | None
    observations: np.ndarray | None = None
    is_sparse: bool
    precision: float
    row_error: float
    notes: tuple[str, ...]
    _is_restarted = False
    """Whether the ends of its episodes were turned into restarts, so that it cannot be given a horizon again."""
    _rescaled: Rescaled | None = None
    _state_labels: tuple[Label, ...] | None
    _action_labels: tuple[Label, ...] | None

    def __init__(
        self,
        transitions: Any,
        rewards: Any,
        *,
        reward_model: RewardModel | None = None,
        state_labels: Iterable[Any] | None = None,
        action_labels: Iterable[Any] | None = None,
        available: Any = None,
        precision: float | None = None,
    ) -> None:
        model = checked_reward_model(reward_model)
        if any(map(has_labels, (transitions, rewards, available))):
            states = Axis("state", state_labels)
            actions = Axis("action", action_labels)
            transitions = aligned(transitions, "transitions", states, actions, states)
            state_labels = states.labels
            action_labels = actions.labels
            rewards = aligned(rewards, "rewards", states, actions, states)
            available = aligned(available, "available", states, actions)

        kernel, n_actions, found_precision = validation.kernel_of(transitions)
        n_states = kernel.shape[1]
        self._set(
            n_states=n_states,
            n_actions=n_actions,
            reward_model=model,
            is_sparse=sparse.issparse(transitions),
            _state_labels=validation.labels_of(state_labels, n_states, "state_labels"),
            _action_labels=validation.labels_of(action_labels, n_actions, "action_labels"),
        )
        rescaled_pairs = self._set_kernel(kernel, available, found_precision)

        given = rewards if isinstance(rewards, Outcomes | Observed) else arranged_rewards(rewards, kernel, model)
        if isinstance(given, Observed):
            self._set_outcomes(*given)
        elif isinstance(given, Outcomes):
            self._set_outcomes(given, None)
        else:
            self._set_means(given)
        if precision is not None:
            self._set(precision=number(precision, "precision", above=0, most=0.1))
        elif (of_rows := min(self.row_error, validation.FLOAT32)) > self.precision:
            self._set(_rescaled=Rescaled(rescaled_pairs, self.precision), precision=of_rows)
        self._freeze()

    @classmethod
    def from_outcomes(
        cls,
        states: Any,
        actions: Any,
        next_states: Any,
        probabilities: Any,
        rewards: Any,
        *,
        n_states: int,
        n_actions: int,
        observations: Any = None,
        **options: Any,
    ) -> "MDP":
        """A sparse MDP from five columns of equal length, with one entry for each outcome of each pair.

        States and actions are indices. Repeated successors are summed, and pairs with no entry are
        unavailable. `Joint` keeps the whole law; other reward models keep the mean reward of each pair.
        `options` are those of `MDP`.

        `observations` is a sixth column, for `Joint` only: what else the learner sees of each outcome, such as the
        demand behind a sale. Outcomes that differ in it stay apart. The labels are kept as integers if all are, and
        otherwise as texts, with "" for None.
        """
        n_states = integer(n_states, "n_states")
        n_actions = integer(n_actions, "n_actions")
        validation.require_size(n_states, n_actions)
        *columns, observations = in_step(states, actions, next_states, probabilities, rewards, observations)
        outcomes, order = sorted_outcomes(columns, (n_states, n_actions))
        if observations is not None:
            observations = observation_labels(observations, len(order))[order]
        return cls(outcomes.kernel(n_states), Observed(outcomes, observations), **options)

    def _set(self, **attributes: Any) -> None:
        """Assignment for an MDP that is still being built."""
        self.__dict__.update(attributes)

    def _set_kernel(self, kernel: sparse.csr_array, available: Any, precision: float) -> Ints:
        """It returns the pairs whose rows were rescaled."""
        shape = (self.n_states, self.n_actions)
        if available is not None:
            # Rows that are switched off may hold anything, so they are cleared before any check.
            declared = validation.available_pairs(kernel, available, shape, self.pair_name)
            switched_off = ~declared.ravel()[entry_rows(kernel.indptr)]
            kernel.data[switched_off] = 0
        self._keep_positive_entries(kernel)
        mask = validation.available_pairs(kernel, available, shape, self.pair_name)
        self._require_an_action_everywhere(mask)

        # Before repeats are summed, since each of them was rounded on its own.
        is_rescaled, row_error, note = validation.rescale_rows(kernel, precision, self.pair_name)
        kernel.sum_duplicates()
        if row_error > 10 * validation.FLOAT32:
            warnings.warn(note, DelOptWarning, stacklevel=3)

        # One index type, so that the compiled loops are compiled once.
        kernel.indices = kernel.indices.astype(np.int32)
        kernel.indptr = kernel.indptr.astype(np.int32)
        self._set(
            kernel=kernel,
            available=mask,
            precision=precision,
            row_error=row_error,
            notes=(note,) if note else (),
        )
        return np.flatnonzero(is_rescaled)

    def _keep_positive_entries(self, kernel: sparse.csr_array) -> None:
        """Drop the zeros, with those that rounding made negative, and refuse what is no probability."""

        def describe(entry: int) -> str:
            pair = int(np.searchsorted(kernel.indptr, entry, side="right")) - 1
            return f"from {self.pair_name(pair)} to state {self.state_labels[kernel.indices[entry]]!r}"

        validation.check_probabilities(kernel.data, describe)
        if kernel.data.min(initial=1) <= 0:
            np.maximum(kernel.data, 0, out=kernel.data)
            kernel.eliminate_zeros()

    def _require_an_action_everywhere(self, available: Bools) -> None:
        has_action = available.any(axis=1)
        if not has_action.all():
            state = self.state_labels[int(np.argmin(has_action))]
            raise InputError(
                f"state {state!r} has no action: all its rows are zero, missing or unavailable. "
                "Give a terminal state an action that stays there or restarts."
            )

    def _set_means(self, by_pair: np.ndarray) -> None:
        pairs = np.flatnonzero(self.available)
        means = np.zeros(self.available.shape)
        means.flat[pairs] = self._checked_rewards(by_pair[pairs], pairs)
        self._set(rewards=means, outcomes=None)

    def _set_outcomes(self, given: Outcomes, observations: np.ndarray | None) -> None:
        model = self.reward_model
        if observations is not None:
            require_joint(model)
        pairs = entry_rows(given.indptr)
        kept = (given.probabilities > 0) & self.available.ravel()[pairs]
        pairs = pairs[kept]
        paid = self._checked_rewards(given.rewards[kept], pairs)
        seen = observations_at(observations, kept)
        laws, seen = merged_outcomes(
            pairs, given.next_states[kept], given.probabilities[kept], paid, self.available.size, seen
        )

        means = laws.mean_rewards().reshape(self.available.shape)
        means = np.clip(means, model.low, model.high)
        self._set(rewards=np.where(self.available, means, 0), outcomes=None)
        if model.is_joint:
            # The kernel follows from the laws to the last bit, so that a file with only the laws gives this MDP.
            kernel = laws.kernel(self.n_states).copy()
            kernel.sum_duplicates()
            self._set(kernel=kernel, outcomes=laws, observations=seen)

    def _checked_rewards(self, rewards: np.ndarray, pairs: Ints) -> Floats:
        """The rewards of these pairs, within the model's range. Coarser numbers make `precision` coarser."""

        def describe(entry: int) -> str:
            return self.pair_name(pairs[entry])

        self._set(precision=max(self.precision, validation.precision_of(rewards)))
        return validation.rewards_in_range(rewards.astype(np.float64), self.reward_model, self.precision, describe)

    def _freeze(self) -> None:
        kernel = self.kernel
        for array in (kernel.data, kernel.indices, kernel.indptr, self.rewards, self.available):
            read_only(array)
        for array in self.outcomes or ():
            read_only(array)
        if self.observations is not None:
            read_only(self.observations)

    @cached_property
    def transitions(self) -> Any:
        """p in the form that it was given: (S, A, S), or sparse (S*A, S)."""
        if self.is_sparse:
            return self.kernel
        return read_only(self.dense_kernel().reshape(self.n_states, self.n_actions, self.n_states))

    @cached_property
    def reward_scale(self) -> float:
        """The size of an ordinary difference of rewards. It follows the unit, and leaves penalties out."""
        return validation.ordinary_scale(self.rewards[self.available], self.reward_model)

    def dense_kernel(self) -> Floats:
        """A new dense (S*A, S) array of p."""
        require_within("dense_entries", self.available.size * self.n_states)
        return self.kernel.toarray()

    @property
    def state_labels(self) -> Sequence[Label]:
        """The states' labels, or 0, 1, 2, ... if none were given."""
        return self._state_labels or range(self.n_states)

    @property
    def action_labels(self) -> Sequence[Label]:
        """The actions' labels, or 0, 1, 2, ... if none were given."""
        return self._action_labels or range(self.n_actions)

    def pair_labels(self, pair: int | np.integer) -> tuple[Label, Label]:
        """The labels of the pair with the flat index x*A + a."""
        state, action = divmod(int(pair), self.n_actions)
        return self.state_labels[state], self.action_labels[action]

    def pair_index(self, state: Label, action: Label) -> int:
        """The flat index x*A + a. Integers are positions, as in the arrays; texts, even "7", are labels."""
        state_position = position_of(state, self.state_labels, "state")
        action_position = position_of(action, self.action_labels, "action")
        return state_position * self.n_actions + action_position

    def pair_name(self, pair: int) -> str:
        """The pair with the flat index x*A + a, for a message."""
        state, action = self.pair_labels(pair)
        return f"(state {state!r}, action {action!r})"

    def state_names(self, states: Ints, most: int = 12) -> str:
        """The first few of these states' labels, for a message."""
        shown = ", ".join(repr(self.state_labels[state]) for state in states[:most])
        return shown if len(states) <= most else f"{shown} and {len(states) - most} more"

    def replace(self, **changes: Any) -> "MDP":
        """A copy with some arguments of `MDP` changed.

        `mdp.replace(reward_model=Bernoulli(low, high))` keeps the mean rewards and drops a joint law, with its
        observations. `observations=` takes a label for each entry of `outcomes`, or None to hide them.
        """
        model = checked_reward_model(changes.get("reward_model", self.reward_model))
        keeps_law = self.outcomes is not None and model.is_joint and "rewards" not in changes
        if keeps_law and "transitions" in changes:
            raise InputError("joint rewards depend on the transitions: give `rewards` too, or use MDP.from_outcomes")

        observations = changes.pop("observations", self.observations if keeps_law else None)
        rewards: Any = self.rewards
        if keeps_law and self.outcomes is not None:
            labels = None if observations is None else observation_labels(observations, len(self.outcomes.rewards))
            rewards = Observed(self.outcomes, labels)
        elif observations is not None:
            require_joint(model)
            raise InputError("observations belong to the outcomes of a joint law: give both to MDP.from_outcomes")

        same_numbers = "transitions" not in changes and "rewards" not in changes
        # What is kept is stored as float64, and would no longer show that it came in coarser.
        keeps_precision = same_numbers or self.precision > validation.FLOAT64
        arguments = {
            "transitions": self.transitions,
            "rewards": rewards,
            "reward_model": self.reward_model,
            "state_labels": self._state_labels,
            "action_labels": self._action_labels,
            "precision": self.precision if keeps_precision else None,
        }
        changed = MDP(**(arguments | changes))
        if keeps_precision and "precision" not in changes and changed.available.shape == self.available.shape:
            changed = rescaled_as(changed, self)
        if "transitions" in changes:
            return changed
        return derived_from(self, changed)

    def __eq__(self, other: object) -> bool:
        """The same numbers, precision, reward model, labels and observations, whether dense or sparse."""
        if not isinstance(other, MDP):
            return NotImplemented
        return (
            self.reward_model == other.reward_model
            and self.precision == other.precision
            and self.kernel.shape == other.kernel.shape
            and same_labels(self._state_labels, other._state_labels)
            and same_labels(self._action_labels, other._action_labels)
            and (self.kernel != other.kernel).nnz == 0
            and np.array_equal(self.rewards, other.rewards)
            and all(map(np.array_equal, self.outcomes or (), other.outcomes or ()))
            and same_observations(self.observations, other.observations)
        )

    def __hash__(self) -> int:
        return hash((self.kernel.shape, self.kernel.nnz, self.reward_model))

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"an MDP is immutable; use mdp.replace({name}=...)")

    def __delattr__(self, name: str) -> None:
        raise AttributeError("an MDP is immutable")

    def __getstate__(self) -> dict[str, Any]:
        cached = ("transitions", "reward_scale")
        return {name: value for name, value in self.__dict__.items() if name not in cached}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._freeze()

    def __repr__(self) -> str:
        form = "sparse" if self.is_sparse else "dense"
        return f"<MDP: {self.n_states} states, {self.n_actions} actions, {form}, rewards {self.reward_model}>"


def annotated(mdp: MDP, *notes: str, row_error: float = 0.0, restarted: bool = False) -> MDP:
    """`mdp` with more to say about where its numbers came from."""
    distinct_notes = tuple(dict.fromkeys((*notes, *mdp.notes)))
    result = copy(mdp)
    result._set(notes=distinct_notes, row_error=max(row_error, mdp.row_error))
    if restarted:
        result._set(_is_restarted=True)
    return result


def derived_from(source: MDP, mdp: MDP, *notes: str) -> MDP:
    """`mdp`, with all that is recorded of how its `source` came about, and with these further notes."""
    return annotated(mdp, *source.notes, *notes, row_error=source.row_error, restarted=source._is_restarted)


def precision_of_numbers(mdp: MDP) -> float:
    """`mdp.precision`, without what rescaled rows add to it. They say nothing of the other rows or of the rewards."""
    return mdp.precision if mdp._rescaled is None else mdp._rescaled.precision


def with_rescaled(mdp: MDP, rescaled: Rescaled | None) -> MDP:
    if rescaled is None or rescaled.precision >= mdp.precision:
        return mdp
    result = copy(mdp)
    result._set(_rescaled=rescaled)
    return result


def rescaled_as(mdp: MDP, source: MDP, source_pairs: Ints | None = None) -> MDP:
    """For an `mdp` that has the precision of the `source` of its rows. `source_pairs` has the source of each row."""
    rescaled = source._rescaled
    if rescaled is not None and source_pairs is not None:
        rescaled = rescaled._replace(pairs=np.flatnonzero(np.isin(source_pairs, rescaled.pairs)))
    return with_rescaled(mdp, rescaled)


def rescaled_by_label(mdp: MDP, source: MDP) -> MDP:
    """The same, where each pair has the labels of its source."""
    if source._rescaled is None:
        return mdp
    return with_rescaled_labels(mdp, map(source.pair_labels, source._rescaled.pairs), source._rescaled.precision)


def with_rescaled_labels(mdp: MDP, labels: Iterable[tuple[Label, Label]], precision: float) -> MDP:
    named = {(str(state), str(action)) for state, action in labels}
    pairs = [pair for pair in np.flatnonzero(mdp.available) if tuple(map(str, mdp.pair_labels(pair))) in named]
    return with_rescaled(mdp, Rescaled(np.array(pairs, dtype=np.int64), precision))


def n_outcomes(mdp: MDP) -> int:
    """The length of `outcome_columns`."""
    return mdp.kernel.nnz if mdp.outcomes is None else len(mdp.outcomes.rewards)


def outcome_columns(mdp: MDP) -> tuple[np.ndarray, ...]:
    """The five columns from which `MDP.from_outcomes` builds `mdp`. `mdp.observations` is in step with them."""
    laws = mdp.outcomes
    if laws is None:
        kernel = mdp.kernel
        paid = np.repeat(mdp.rewards.ravel(), np.diff(kernel.indptr))
        laws = Outcomes(kernel.indptr, kernel.indices, kernel.data, paid)
    states, actions = np.divmod(entry_rows(laws.indptr), mdp.n_actions)
    return states, actions, laws.next_states, laws.probabilities, laws.rewards


def require_mdp(mdp: Any) -> None:
    """Refuse anything but an `MDP`."""
    if hasattr(type(mdp), "loop"):
        raise InputError("this takes a plain MDP, and not an Episodic: pass its `.mdp`, or its `.loop`")
    if not isinstance(mdp, MDP):
        raise InputError(f"expected an MDP, not {type(mdp).__name__}; build one with MDP(...) or load(path)")
