"""The policies that could be better than the estimate's own: for each pair, the excursion of least regret through it.

An excursion plays its pair at a state, the root, and then comes back there by the way of least regret. Let w be the
bias h less the regret of that way. After a change of the laws, repeating the excursion beats the gain g if

    Σ_i uses(i) (u′(i; w) − u(i; w))  >  its regret,

where uses(i) is how much more often it plays the pair i than optimal play would in the same time. That is exact for all
rewards and for the moves of its own pair, and right to first order for the moves of the others.

Rewards are measured from the bottom of the reward model's range, in units of its scale.
"""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt._support.compiled import compiled, inner
from del_opt.agent.estimation.counts import SHORT_RUN
from del_opt.agent.estimation.replanning import LEAK, LEAST_STEP_COST, regrets_to, replan
from del_opt.agent.estimation.samples import Model
from del_opt.planning.elimination import Eliminated, eliminate, visits_in_a_loop

_LEAST_USE = 1e-3


class Excursions(NamedTuple):
    """Each table has a row for each excursion, and a column for each state."""

    actions: Ints
    uses: Floats
    potentials: Floats
    """w."""
    levels: Floats
    """The excursion beats the gain if Σ uses u′(w) is above this."""
    radii: Floats
    """What `joint_ball.py` last found."""
    due_counts: Floats
    """That stands until one of the excursion's pairs has this count."""

    @classmethod
    def blank(cls, count: int, n_states: int) -> "Excursions":
        uses, potentials, radii, due_counts = (np.zeros((count, n_states)) for _ in range(4))
        return cls(np.zeros(uses.shape, np.int64), uses, potentials, np.zeros(count), radii, due_counts)

    def taken(self, chosen: Bools) -> "Excursions":
        return Excursions._make(table[chosen] for table in self)


class _Planned(NamedTuple):
    """An estimate with its optimal policy."""

    transitions: Floats
    rewards: Floats
    allowed: Bools
    costs: Floats
    """The gaps, and a little for each step."""
    bias: Floats
    policy: Ints


def cheapest_excursions(estimate: Model, is_estimated: Bools, counts: Floats) -> Excursions:
    """One excursion for each pair that `is_estimated`. The excursions play no other pair where they can help it."""
    model = estimate.reward_model
    rewards = (estimate.rewards - (model.low if model.bounded else 0.0)) / model.scale
    allowed = is_estimated | (estimate.available & ~is_estimated.any(axis=1, keepdims=True))
    policy = counts.argmax(axis=1)
    bias, values = replan(estimate.transitions, rewards, allowed, policy)
    gaps = np.maximum(np.take_along_axis(values, policy[:, None], axis=1) - values, 0)

    excursions = Excursions.blank(int(is_estimated.sum()), len(policy))
    costs = gaps + LEAST_STEP_COST * (1 + bias.max())
    planned = _Planned(estimate.transitions, rewards, allowed, costs, bias, policy)
    _fill_excursions(planned, is_estimated, counts / counts.sum(), excursions)
    return excursions


@compiled(light=SHORT_RUN, error_model="numpy")
def _fill_excursions(planned: _Planned, is_estimated: Bools, frequencies: Floats, excursions: Excursions) -> None:
    n_states, n_actions = is_estimated.shape
    occupancies = _occupancies(planned, frequencies)

    number = 0
    for root in range(n_states):
        actions = planned.policy.copy()
        is_root = np.zeros(n_states, np.bool_)
        is_root[root] = True
        regrets = regrets_to(is_root, planned.transitions, planned.costs, planned.allowed, actions)
        potential = planned.bias - regrets
        chain = _chain_to(planned, actions, root)
        values = np.empty(n_states)
        for state in range(n_states):
            values[state] = _value(planned, state, actions[state], potential)

        for action in range(n_actions):
            if not is_estimated[root, action]:
                continue
            actions[root] = action
            values[root] = _value(planned, root, action, potential)
            law = planned.transitions[root * n_actions + action]
            visits = _visits_after(chain, law)
            duration = _total(visits)
            level = planned.costs[root, action]
            for state in range(n_states):
                uses = visits[state] - (actions[state] == planned.policy[state]) * duration * occupancies[state]
                uses *= uses > _LEAST_USE
                level += law[state] * regrets[state] + uses * values[state]
                excursions.actions[number, state] = actions[state]
                excursions.uses[number, state] = uses
                excursions.potentials[number, state] = potential[state]
            excursions.levels[number] = level
            number += 1


@inner(allocates=True)
def _occupancies(planned: _Planned, frequencies: Floats) -> Floats:
    """The share of the steps that optimal play spends at each state, as far as the agent has really played so.

    The lower bound takes those pairs as known. One that the agent has shunned is not, however good it now looks.
    """
    policy = planned.policy
    visits = _visits_after(_chain_to(planned, policy, 0), planned.transitions[policy[0]])
    duration = _total(visits)
    for state in range(len(policy)):
        visits[state] = min(visits[state] / duration, 2 * frequencies[state, policy[state]])
    return visits


@inner(allocates=True)
def _chain_to(planned: _Planned, actions: Ints, root: int) -> Eliminated:
    """What leaks goes to `root`, so that every state reaches it."""
    n_states, n_actions = planned.costs.shape
    moves = np.empty((n_states, n_states))
    for state in range(n_states):
        for next_state in range(n_states):
            moves[state, next_state] = planned.transitions[state * n_actions + actions[state], next_state]
        moves[state, root] += LEAK
    return eliminate(moves, root)


@inner(allocates=True)
def _visits_after(chain: Eliminated, law: Floats) -> Floats:
    """The visits to each state between two to the anchor, if the anchor moves by `law`."""
    moves, leaving, anchor, _ = chain
    for state in range(len(law)):
        moves[anchor, state] = law[state]
    for state in range(len(law)):
        if state != anchor and moves[anchor, state] > 0:
            share = moves[anchor, state] / leaving[state]
            for later in range(state + 1, len(law)):
                moves[anchor, later] += share * moves[state, later]
    visits = np.empty(len(law))
    visits_in_a_loop(chain, visits)
    return visits


@inner()
def _value(planned: _Planned, state: int, action: int, potential: Floats) -> float:
    """u = r + p·w."""
    law = planned.transitions[state * planned.costs.shape[1] + action]
    value = planned.rewards[state, action]
    for next_state in range(len(law)):
        value += law[next_state] * potential[next_state]
    return value


@inner()
def _total(values: Floats) -> float:
    total = 0.0
    for place in range(len(values)):
        total += values[place]
    return total
