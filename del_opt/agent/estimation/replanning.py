"""The agent's planner: compiled policy iteration from the last policy, which answers for any estimate.

Early estimates are often periodic, or have classes of unequal gain. A discount of 1 − LEAK makes every one of
them well posed, and moves the bias of the others by a relative amount of about LEAK times the mixing time.
"""

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt._support.compiled import compiled

LEAK = 1e-8


@compiled(error_model="numpy")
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


@compiled(fastmath={"reassoc", "contract"})
def _values(transitions: Floats, rewards: Floats, bias: Floats) -> Floats:
    n_states, n_actions = rewards.shape
    values = np.empty_like(rewards)
    for state in range(n_states):
        for action in range(n_actions):
            ahead = 0.0
            for next_state in range(n_states):
                ahead += transitions[state * n_actions + action, next_state] * bias[next_state]
            values[state, action] = rewards[state, action] + (1 - LEAK) * ahead
    return values


@compiled(error_model="numpy", fastmath={"contract"})
def _evaluate(transitions: Floats, rewards: Floats, policy: Ints) -> Floats:
    """Solve g + h − (1 − LEAK) P h = r with h = 0 at the last state, whose column then holds g.

    LAPACK's rounding depends on its number of threads, and a run must not depend on the number of workers.
    The other columns are diagonally dominant, so the elimination needs no pivoting.
    """
    size, n_actions = rewards.shape
    system = np.empty((size, size + 1))
    for state in range(size):
        for column in range(size - 1):
            system[state, column] = (LEAK - 1) * transitions[state * n_actions + policy[state], column]
        system[state, state] += 1
        system[state, size - 1] = 1.0
        system[state, size] = rewards[state, policy[state]]
    for pivot in range(size - 1):
        source = system[pivot, pivot + 1 :]
        for row in range(pivot + 1, size):
            factor = system[row, pivot] / system[pivot, pivot]
            target = system[row, pivot + 1 :]
            if factor != 0:
                for column in range(len(source)):
                    target[column] -= factor * source[column]
    bias = np.zeros(size)
    for row in range(size - 1, -1, -1):
        rest = system[row, size]
        for column in range(row + 1, size):
            rest -= system[row, column] * bias[column]
        bias[row] = rest / system[row, row]
    bias[-1] = 0
    return bias - bias.min()
