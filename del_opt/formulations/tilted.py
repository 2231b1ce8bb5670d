"""The nearest confusing MDP of a structure that splits: one pair's law, tilted until it reaches its target."""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats, Ints, entry_rows
from del_opt._support.size_limits import require_within
from del_opt.divergences.k_inf import Lifted
from del_opt.formulations.question import Question
from del_opt.formulations.witness import Witness
from del_opt.model.mdp import MDP


class _Law(NamedTuple):
    next_states: Ints
    chances: Floats
    rewards: Floats
    """Those of the outcomes, under joint rewards."""


def tilted_witness(question: Question, pair: int, beyond: float = 0.0) -> Witness:
    """The nearest ψ in which `pair`, and all that is tied to it, ends `beyond` above its target."""
    mdp = question.mdp
    classes = question.classes()
    pairs = np.array([pair])
    if classes is not None:
        pairs = np.flatnonzero((classes == classes[pair]) & mdp.available.ravel())
    require_within("dense_entries", len(pairs) * mdp.n_states)

    lift = question.targets.lift(np.array([pair]), beyond).at(np.intp(0))
    law = _tilted_law(question, pair, lift)
    row = np.bincount(law.next_states, law.chances, mdp.n_states)
    mean = _tilted_mean(question, pair, lift, law, beyond)
    return Witness(pair, pairs, np.tile(row, (len(pairs), 1)), np.full(len(pairs), mean))


def strict_witness(question: Question, pair: int) -> Witness:
    """`tilted_witness` a hair past the target: as little as is sure to outlast rounding."""
    targets = question.targets
    lift = targets.own_lifts_of(pair)
    error = targets.rounding.target_errors[pair]
    # A billionth of the divergence, which near the top of the range is far less than a billionth of the gap.
    beyond = max(float(1e-9 * lift.cost / lift.multiplier), 1.5 * error)
    witness = tilted_witness(question, pair, beyond)
    while not witness.excess(question) > error:
        beyond *= 2
        if not np.isfinite(targets.lift(np.array([pair]), beyond).cost[0]):
            break
        witness = tilted_witness(question, pair, beyond)
    return witness


def tilted_joint_model(question: Question, pair: int) -> MDP:
    """The nearest ψ under joint rewards in which `pair` reaches its target."""
    mdp = question.mdp
    assert mdp.outcomes is not None
    law = _tilted_law(question, pair, question.targets.lift(np.array([pair])).at(np.intp(0)))
    owners = entry_rows(mdp.outcomes.indptr)
    others = owners != pair
    pairs = np.concatenate([owners[others], np.full(len(law.chances), pair)])
    return MDP.from_outcomes(
        states=pairs // mdp.n_actions,
        actions=pairs % mdp.n_actions,
        next_states=np.concatenate([mdp.outcomes.next_states[others], law.next_states]),
        probabilities=np.concatenate([mdp.outcomes.probabilities[others], law.chances]),
        rewards=np.concatenate([mdp.outcomes.rewards[others], law.rewards]),
        n_states=mdp.n_states,
        n_actions=mdp.n_actions,
        reward_model=mdp.reward_model,
        state_labels=mdp.state_labels,
        action_labels=mdp.action_labels,
    )


def _tilted_law(question: Question, pair: int, lift: Lifted) -> _Law:
    """q = p / (t + λ d), with what is missing at t = 0 on the best outcome that the structure allows."""
    rows, _, model, freedom = question.targets.laws
    own = slice(rows.indptr[pair], rows.indptr[pair + 1])
    next_states = rows.next_states[own]
    rewards = rows.rewards[own]
    if not freedom.transitions:
        return _Law(next_states, rows.probabilities[own], rewards)

    bias = question.targets.bias
    top = bias.argmax() if freedom.support else next_states[bias[next_states].argmax()]
    depths = bias[top] - bias[next_states]
    if model.is_joint:
        depths = depths + (model.high - rewards)
    chances = rows.probabilities[own] / (lift.floor + lift.multiplier * depths)
    if lift.floor == 0:
        next_states = np.append(next_states, top)
        rewards = np.append(rewards, model.high)
        chances = np.append(chances, max(0.0, 1 - chances.sum()))
    return _Law(next_states, chances / chances.sum(), rewards)


def _tilted_mean(question: Question, pair: int, lift: Lifted, law: _Law, beyond: float) -> float:
    """The new mean of a reward that is independent of the next state, by whichever sum keeps its digits."""
    mdp = question.mdp
    model = mdp.reward_model
    if model.bounded and 0 < lift.reward_room < 1e3 * lift.reward_lift:
        below_the_top = np.nextafter(model.high, model.low)  # The top itself is infinitely far.
        return float(np.minimum(model.high - lift.reward_room, below_the_top))
    if not model.bounded and lift.reward_lift > 1e6 * mdp.reward_scale:
        bias = question.targets.bias
        steps = bias[law.next_states] - bias[pair // mdp.n_actions]
        return float(question.plan.gain + beyond - law.chances @ steps)
    return min(model.high, float(mdp.rewards.flat[pair] + lift.reward_lift))
