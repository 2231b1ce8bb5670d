"""The dense MDP φ_t that Algorithm S1 estimates from the samples, and that oracles are shown."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints, entry_rows
from del_opt._support.compiled import compiled
from del_opt._support.entropy import floored_log
from del_opt.agent.estimation.counts import SeenOutcomes, Statistics
from del_opt.model.mdp import MDP
from del_opt.model.outcomes import Outcomes
from del_opt.model.rewards import RewardModel

# The weight of a pseudo-sample in the transitions. With more, a random jump would seem the best way along a chain.
_JUMP_SHARE = 0.05


class Samples(NamedTuple):
    """What was seen, as dense tables."""

    counts: Ints
    """N(x, a)."""
    reward_sums: Floats
    moves: Floats
    """How often each pair led to each state, as (S*A, S)."""

    @classmethod
    def none(cls, n_states: int, n_actions: int) -> "Samples":
        return cls.of(Statistics.none(n_states, n_actions))

    @classmethod
    def of(cls, stats: Statistics) -> "Samples":
        return cls(stats.counts.astype(np.int64), stats.reward_sums.copy(), stats.moves())

    def as_statistics(self) -> Statistics:
        """The same samples in sparse form, with no joint laws."""
        pairs, next_states = map(np.ascontiguousarray, np.nonzero(self.moves))
        seen = SeenOutcomes(
            pairs, next_states, np.zeros(len(pairs)), np.zeros_like(pairs), self.moves[pairs, next_states]
        )
        return Statistics.of(self.counts.astype(np.float64), self.reward_sums, seen)


def log_likelihoods(mdp: MDP, samples: Samples) -> Floats:
    """The log-likelihood of each pair's samples, up to terms that are the same for every MDP."""
    of_rewards = mdp.reward_model.log_likelihoods(mdp.rewards, samples.counts, samples.reward_sums)
    of_moves = (samples.moves * floored_log(mdp.dense_kernel())).sum(axis=1)
    return of_rewards.ravel() + of_moves


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """An estimated MDP, as plain arrays that cost nothing to validate."""

    rewards: Floats
    transitions: Floats
    sizes: Floats
    """How many samples stand behind each pair's estimate, borrowed ones included."""
    available: Bools
    reward_model: RewardModel
    outcomes: Outcomes | None = None
    """The joint laws, under the `Joint` reward model."""

    @classmethod
    def blank(cls, available: Bools, reward_model: RewardModel) -> "Model":
        """The estimate before any sample. Structures read their sizes from it."""
        return estimate_model(Samples.none(*available.shape), None, available, reward_model, 0.0, None)

    def as_outcomes(self) -> Outcomes:
        """The laws as sparse rows. Unless they are joint, each row lists every next state."""
        if self.outcomes is not None:
            return self.outcomes
        indptr, next_states = _dense_layout(*self.transitions.shape)
        return Outcomes(indptr, next_states, self.transitions.ravel(), np.zeros(0))

    def to_mdp(self) -> MDP:
        n_states, n_actions = self.available.shape
        options: dict[str, Any] = {"reward_model": self.reward_model, "available": self.available}
        if self.outcomes is None:
            return MDP(self.transitions.reshape(n_states, n_actions, n_states), self.rewards, **options)
        pairs = np.divmod(entry_rows(self.outcomes.indptr), n_actions)
        return MDP.from_outcomes(*pairs, *self.outcomes[1:], n_states=n_states, n_actions=n_actions, **options)


def _dense_layout(n_pairs: int, n_states: int) -> tuple[Ints, Ints]:
    next_states = np.empty((n_pairs, n_states), np.int32)
    next_states[:] = np.arange(n_states, dtype=np.int32)
    return np.arange(0, next_states.size + 1, n_states, dtype=np.int32), next_states.ravel()


def estimate_model(
    samples: Samples,
    seen: SeenOutcomes | None,
    available: Bools,
    reward_model: RewardModel,
    optimism: float,
    support: Bools | None,
) -> Model:
    """Empirical means, after `optimism` pseudo-samples that pay the top reward and may lead anywhere.

    With no optimism, an untried pair pays the least reward (0 if Gaussian) and leads anywhere, as in Algorithm S1.
    "Anywhere" means within `support`, if that is known. Joint laws take their outcomes from `seen`.
    """
    sizes, reward_sums, moves = samples
    if optimism:
        pseudo_count = np.full(sizes.shape, optimism)
    else:
        # A trace of every known successor stays in the estimate, so that K_inf may move mass there.
        trace = 0.0 if support is None else 1e-12
        pseudo_count = np.where(sizes == 0, 1, trace)
    made_up_reward = reward_model.made_up_reward(optimism > 0, sizes, reward_sums)

    totals = sizes + pseudo_count
    rewards = ((reward_sums + pseudo_count * made_up_reward) / totals).clip(reward_model.low, reward_model.high)
    transitions = _rows(moves, sizes.ravel().astype(np.float64), _JUMP_SHARE * pseudo_count.ravel(), support)
    outcomes = None
    if reward_model.is_joint:
        pseudo_moves = np.maximum(transitions * totals.reshape(-1, 1) - moves, 0) * (pseudo_count > 0).reshape(-1, 1)
        outcomes = _joint_laws(seen or Statistics.none(1, 1).seen, pseudo_moves, made_up_reward, totals.ravel())
    return Model(rewards, transitions, sizes.astype(np.float64), available, reward_model, outcomes)


@compiled(light=True)
def _rows(moves: Floats, sizes: Floats, jumps: Floats, support: Bools | None) -> Floats:
    rows = np.empty_like(moves)
    n_pairs, n_states = moves.shape
    for pair in range(n_pairs):
        each = jumps[pair] / n_states
        scale = 1 / (sizes[pair] + jumps[pair])
        if support is not None:
            rows[pair] = (moves[pair] + support[pair] * jumps[pair] / np.count_nonzero(support[pair])) * scale
        else:
            for state in range(n_states):
                rows[pair, state] = (moves[pair, state] + each) * scale
    return rows


def _joint_laws(seen: SeenOutcomes, pseudo_moves: Floats, made_up_reward: float, totals: Floats) -> Outcomes:
    padded, targets = np.nonzero(pseudo_moves)
    pairs = np.concatenate([seen.pairs, padded])
    next_states = np.concatenate([seen.next_states, targets]).astype(np.int32)
    rewards = np.concatenate([seen.rewards, np.full(len(padded), made_up_reward)])
    chances = np.concatenate([seen.weights, pseudo_moves[padded, targets]]) / totals[pairs]
    order = np.argsort(pairs, kind="stable")
    indptr = np.searchsorted(pairs[order], np.arange(len(totals) + 1)).astype(np.int32)
    return Outcomes(indptr, next_states[order], chances[order], rewards[order])
