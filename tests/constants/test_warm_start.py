"""A search that starts from what another has left, on a nearby MDP or on any other."""

import numpy as np
import pytest

import del_opt as do
from del_opt import generators
from del_opt._support.budget import Budget
from del_opt.constants.engine.search import Options
from del_opt.constants.engine.warm_start import COLD, WarmStart
from del_opt.constants.routes import route_of
from del_opt.episodic import posed
from del_opt.episodic.known_problem import KnownProblem
from del_opt.formulations.question import Question

CORRIDOR = generators.corridor(4, near=0.7, far=0.45)
NEARBY = generators.corridor(4, near=0.7, far=0.5)
STEPS = do.Lipschitz(np.arange(4), [0, 1], 2, 2, L_reward=0.6, L_reward_action=0.6)


def solved(mdp, structure, warm_start, work=4e5):
    question = Question.of_estimate(mdp, structure)
    options = Options(0.02, budget=Budget(allowed=work), warm_start=warm_start)
    return route_of(question, "exact").solve(question, options)


@pytest.mark.parametrize("structure", [do.Unstructured(), pytest.param(STEPS, marks=pytest.mark.slow)])
@pytest.mark.parametrize("is_scrambled", [False, True])
def test_whatever_was_left_the_bracket_holds(structure, is_scrambled):
    warm_start = WarmStart({})
    solved(NEARBY, structure, warm_start)
    kept = {name: values for name, values in warm_start.memory.items() if "columns" not in name}
    assert kept
    if is_scrambled:
        rng = np.random.default_rng(0)
        warm_start.memory.update({name: values * rng.uniform(0, 3, values.shape) for name, values in kept.items()})

    found = solved(CORRIDOR, structure, warm_start)
    k = do.regret_constant(CORRIDOR, structure, tol=0.02)
    assert 0.8 * k.lower < found.lower <= k.upper
    assert k.lower <= found.upper < 1.5 * k.upper


@pytest.mark.slow
def test_searches_that_are_cut_short_add_up():
    sea = generators.deep_sea(7)
    warm_start = WarmStart({})
    lowers = [solved(sea, do.Unstructured(), warm_start, work=1e5).lower for _ in range(5)]
    assert lowers[0] == solved(sea, do.Unstructured(), COLD, work=1e5).lower
    assert lowers[-1] > 1.1 * lowers[0]


def test_what_was_left_for_other_columns_is_forgotten():
    warm_start = WarmStart({"a learner's own": np.ones(1)})
    warm_start.for_columns(np.arange(3)).keep("flow", np.ones(3))
    assert warm_start.for_columns(np.arange(3)).recall("flow", 3) is not None
    assert warm_start.for_columns(np.arange(1, 4)).recall("flow", 3) is None
    assert "a learner's own" in warm_start.memory


def test_a_learners_placeholders_excuse_no_witness_from_the_structure():
    """A stage hides the pairs that it does not reach. For a learner, those have values that no θ gives."""
    features = np.zeros((2, 2, 1))
    features[0] = 1
    base = do.MDP(np.eye(2)[[[1, 1], [0, 0]]], 0.3 * features[..., 0])
    problem = do.Episodic(base, horizon=2, start=0)
    linear = do.LinearRewards(features)
    _, known = posed(KnownProblem(problem, linear), linear)
    loop = problem.loop
    rows, means = loop.dense_kernel(), loop.rewards.ravel()
    assert known.violation(loop, rows, means) < 1e-8
    assert known.violation(loop, rows, means + np.array([0, 0.2, 0, 0])) > 0.05
