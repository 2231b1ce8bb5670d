"""Families on two states whose confusing θ fill only a sliver of their range, off the rays of single lifts."""

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.special import rel_entr

import del_opt as do

# For the four pairs, the chance to leave the state and the mean reward: at θ = 0, and then their slopes.
# The first pair is the home's own loop.
FAMILIES = {
    "in a corner": (
        [[0, 0.25, 1, 0.25], [0, 0.25, -1, 0.75], [0, -0.25, -0.5, -0.25], [0, 0, 0, 0.75]],
        [[0.8, 0.6, 0.4, 0], [0, 0, 0.6, 0], [0, 0, 0, 0], [0, 0.4, 0, 0.9]],
        [(0, 0.6), (0, 0.9), (0, 0.6)],
    ),
    "where two moves close": (
        [[0, 1, 0.05, 0.4], [0, -1, -0.05, -0.4], [0, -1, 0.95, 0.6], [0, -1, -0.05, 0]],
        [[0.8, 0.2, 0.3, 0.1], [0, -0.2, 0, 0.8], [0, 0, 0.6, 0], [0, 0, 0.6, 0]],
        [(0, 0.6), (0, 0.9), (-0.3, 1)],
    ),
    "along an edge": (
        [[0, 1, 0.05, 0.4], [0, -0.5, 0.45, 0], [0, 0, 0.45, 0], [0, -0.5, -0.05, 0]],
        [[0.65, 0.2, 0.4, 0.5], [0, 0, 0.6, 0.4], [0, 0, 0, 0], [0, 0, -0.4, 0]],
        [(-0.3, 1), (-0.3, 0.9), (0, 0.6)],
    ),
}


def on_a_grid(exits, means, bounds):
    """The flow LP on the confusing points of a grid of θ, whose value is at most K."""
    axes = np.meshgrid([1], *(np.linspace(low, high, 40) for low, high in bounds))
    thetas = np.reshape(axes, (len(axes), -1)).T
    thetas = thetas[((thetas @ exits > 1e-9) & (thetas @ exits <= 1))[:, 1:].all(axis=1)]
    leave = (thetas @ exits)[:, 1:]
    pay = (thetas @ means)[:, 1:]
    gains = (leave[:, 1:] * pay[:, :1] + leave[:, :1] * pay[:, 1:]) / (leave[:, :1] + leave[:, 1:])
    own = exits[0, 1:]
    divergences = rel_entr(own, leave) + rel_entr(1 - own, 1 - leave) + 2 * (pay - means[0, 1:]) ** 2
    rows = divergences[(gains.max(axis=1) > means[0, 0] + 1e-9) & np.isfinite(divergences).all(axis=1)]
    return linprog(means[0, 0] - means[0, 1:], -rows, -np.ones(len(rows)), [own * [1, -1, -1]], [0]).fun


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
def test_the_lower_bound_is_at_least_that_of_a_grid(name):
    exits, means, bounds = map(np.array, FAMILIES[name])

    def build(theta):
        leave = (np.append(1, theta) @ exits).reshape(2, 2, 1)
        moves = np.where(np.eye(2, dtype=bool)[:, None], 1 - leave, leave)
        return do.MDP(moves, (np.append(1, theta) @ means).reshape(2, 2), reward_model=do.Gaussian(0.5))

    k = do.regret_constant(build(np.zeros(3)), do.Parametric(build, np.zeros(3), bounds), tol=0.05)
    assert 0.3 < on_a_grid(exits, means, bounds) <= min(k.upper, 1.05 * k.lower)
    assert do.verify(k.certificate())
