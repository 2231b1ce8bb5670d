"""The agent's planner: compiled policy iteration from the last policy, which answers for any estimate.

Early estimates are often periodic, or have classes of unequal gain. A discount of 1 − LEAK makes every one of
them well posed, and moves the bias of the others by a relative amount of about LEAK times the mixing time.
"""

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt._support.compiled import Light, compiled, inner
from del_opt.planning.elimination import gain_and_bias

LEAK = 1e-8
LEAST_STEP_COST = 100 * LEAK
"""Of the bias's span. With less, a way could wait at home for ever, and the discount would hide the cost."""


@compiled(light=Light(seconds=2), error_model="numpy")
def replan(transitions: Floats, rewards: Floats, allowed: Bools, policy: Ints) -> tuple[Floats, Floats]:
    """The bias of the MDP restricted to `allowed`, and u of every pair. `policy` is improved in place."""
    n_states, n_actions = rewards.shape
    for state in range(n_states):
        if not allowed[state, policy[state]]:
            policy[state] = allowed[state].argmax()
    for _ in range(20 + n_states):
        bias = _evaluate(transitions, rewards, policy)
        values = _values(transitions, rewards, bias)
        scale = 0.0  # of the rewards that the policy collects, and not of a penalty that it avoids
        for state in range(n_states):
            scale = max(scale, abs(rewards[state, policy[state]]))
        noise = 1e-13 * (scale + bias.max())
        settled = True
        for state in range(n_states):
            for action in range(n_actions):
                if allowed[state, action] and values[state, action] > values[state, policy[state]] + noise:
                    policy[state] = action
                    settled = False
        if settled:
            break
    return bias, values


@compiled(light=Light(seconds=2), error_model="numpy")
def regrets_to(is_goal: Bools, transitions: Floats, costs: Floats, allowed: Bools, policy: Ints) -> Floats:
    """The least sum of positive `costs` on the way from each state to a goal. `policy` is improved to attain it."""
    n_states, n_actions = costs.shape
    moves = transitions.copy()
    rewards = np.zeros((n_states, n_actions))
    for state in range(n_states):
        for action in range(n_actions):
            if is_goal[state]:
                for next_state in range(n_states):
                    moves[state * n_actions + action, next_state] = next_state == state
            elif allowed[state, action]:
                rewards[state, action] = -costs[state, action]
    bias, _ = replan(moves, rewards, allowed, policy)
    return bias.max() - bias


@inner(reorders="bias", allocates=True)
def _values(transitions: Floats, rewards: Floats, bias: Floats) -> Floats:
    n_states, n_actions = rewards.shape
    values = np.empty((n_states, n_actions))
    for state in range(n_states):
        for action in range(n_actions):
            ahead = 0.0
            for next_state in range(n_states):
                ahead += transitions[state * n_actions + action, next_state] * bias[next_state]
            values[state, action] = rewards[state, action] + (1 - LEAK) * ahead
    return values


@inner(allocates=True)
def _evaluate(transitions: Floats, rewards: Floats, policy: Ints) -> Floats:
    """The h with least entry 0 that solves g + h = r + (1 − LEAK) P h. What leaks moves to the last state."""
    size, n_actions = rewards.shape
    moves = np.empty((size, size))
    paid = np.empty(size)
    for state in range(size):
        row = transitions[state * n_actions + policy[state]]
        for next_state in range(size):
            moves[state, next_state] = (1 - LEAK) * row[next_state]
        moves[state, size - 1] += LEAK
        paid[state] = rewards[state, policy[state]]

    bias = np.empty(size)
    gain_and_bias(moves, size - 1, paid, bias)
    least = bias.min()
    for state in range(size):
        bias[state] -= least
    return bias
