"""The puddle world and the mountain car, against their laws written out by hand."""

from math import cos, exp, pi

import numpy as np
import pytest

import del_opt as do
from del_opt import generators


def law(mdp, state, action):
    row = mdp.dense_kernel()[mdp.pair_index(state, action)]
    return {mdp.state_labels[target]: row[target] for target in np.flatnonzero(row)}


def test_the_puddle_world_slips_sideways_and_pays_less_in_a_puddle():
    mdp = generators.puddle_world(5, slip=0.2, radius=0.1)
    assert law(mdp, "(2, 0)", "up") == pytest.approx({"(1, 0)": 0.8, "(2, 0)": 0.1, "(2, 1)": 0.1})
    assert law(mdp, "(2, 0)", "stay") == {"(2, 0)": 1}
    assert mdp.available[0].tolist() == [False, True, True, False, True]
    assert mdp.rewards[5 + 1] == pytest.approx([0.8 - 0.15 / 4 - 0.25 * 3 / 4 - 0.3] * 5)
    assert mdp.rewards[10 + 3, 0] == pytest.approx(0.8 - 0.15 / 2 - 0.25 / 4 - 0.3 * exp(-4.5))


@pytest.mark.parametrize("size", range(4, 13))
def test_the_puddle_world_has_one_optimal_policy_which_stays_at_the_goal(size):
    solved = do.plan(generators.puddle_world(size))
    assert (solved.optimal.sum(axis=1) == 1).all()
    assert np.flatnonzero(solved.recurrent).tolist() == [size - 1]


def test_the_car_moves_on_average_as_the_continuous_one_does():
    mdp = generators.mountain_car(5)
    places = np.array([(x, v) for x in np.linspace(-1.2, 0.5, 5) for v in np.linspace(-0.07, 0.07, 5)])
    position, speed = places[2 * 5 + 1]
    for _ in range(10):
        speed += 0.001 - 0.0025 * cos(3 * position)
        position += speed
    arrivals = mdp.dense_kernel() @ places
    assert arrivals[mdp.pair_index("(2, 1)", "right")] == pytest.approx([position, speed])
    assert arrivals[mdp.pair_index("(4, 3)", "left")] == pytest.approx([-pi / 6, 0])


@pytest.mark.parametrize("name", ["puddle_world", "mountain_car"])
@pytest.mark.parametrize("model", [None, do.Gaussian(0.5), do.Bernoulli(0.04, 0.91)])
def test_one_lipschitz_constant_holds_every_size(name, model):
    constants = set()
    for size in (2, 5, 9):
        structure = getattr(generators, f"{name}_structures")(size, reward_model=model)["lipschitz"]
        structure.check(getattr(generators, name)(size, reward_model=model))
        constants.add(structure.parts[1].constants["rewards"])
    assert len(constants) == 1
