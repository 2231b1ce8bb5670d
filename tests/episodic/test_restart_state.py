"""A wide start law is held once, at a restart state, which changes neither K nor the gain."""

import tracemalloc

import numpy as np
import pytest

import del_opt as do
from tests.released.b187e49.studies import CHAIN, PAY, SIDE_PAY, SIDE_ROOM, side_pay

ROOM = do.MDP(SIDE_ROOM, SIDE_PAY)
START = [0.5, 0.3, 0.2]


def both(mdp, **posing):
    return [do.Episodic(mdp, restart_state=each, **posing) for each in (False, True)]


@pytest.mark.many_cases
@pytest.mark.parametrize(
    ("structure", "posing"),
    [
        (None, {"horizon": 3}),
        (None, {"horizon": 1}),
        (do.KnownSupport(), {"horizon": 2}),
        (None, {"horizon": 2, "stationary": True}),
        (do.Parametric(side_pay, [0.0]), {"horizon": 2}),
        (do.Lipschitz([0, 1, 2], [0, 1], L=2), {"horizon": 2}),
        (do.Candidates([ROOM, do.MDP(*side_pay([0.6]))]), {"horizon": 2, "stationary": True}),
    ],
    ids=str,
)
def test_it_changes_neither_k_nor_the_gain(structure, posing, tmp_path):
    plain, passing = (do.regret_constant(each, structure, tol=1e-3) for each in both(ROOM, start=START, **posing))
    assert 0 < plain.lower <= passing.upper
    assert passing.lower <= plain.upper
    assert passing.plan.gain == pytest.approx(plain.plan.gain)
    assert passing.plan.gaps[:-1] == pytest.approx(plain.plan.gaps)
    assert passing.to_frame().state.iloc[-1] == "restart"
    passing.certificate().save(tmp_path / "k.json")
    assert do.verify(tmp_path / "k.json", structure)


def test_nor_the_gradient():
    plain, passing = map(do.gradient, both(do.MDP(CHAIN, PAY), horizon=3, start=[0.3, 0.7]))
    assert passing.rewards == pytest.approx(plain.rewards)
    assert passing.transitions == pytest.approx(plain.transitions)


def test_a_learner_is_not_paid_the_gain_there():
    problem = do.Episodic(ROOM, horizon=2, start=START, restart_state=True)
    result = do.experiment(problem, do.DEL(3, 2), 3000, seeds=1)
    assert problem.loop.rewards[-1, 0] > 0 == result.mdp.rewards[-1, 0]
    assert result.runs["DEL"][0].visits[-1, -1].sum() == 1000
    do.plots.visits(result, do.regret_constant(problem, tol=0.1))
    do.plots.rates(do.regret_constant(problem, tol=0.1))


def test_a_file_keeps_the_choice(tmp_path):
    for problem in both(ROOM, horizon=2, start=START):
        do.save(problem, tmp_path / "problem.json")
        assert do.load(tmp_path / "problem.json") == problem


def test_memory_follows_the_non_zeros():
    mdp = do.generators.random_mdp(3000, 2, successors=3)
    problem = do.Episodic(mdp, horizon=3, start=np.full(3000, 1 / 3000))
    tracemalloc.start()
    loop = problem.loop
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3e7
    values = np.zeros(3000)
    for _ in range(3):
        values = (mdp.rewards + (mdp.kernel @ values).reshape(3000, 2)).max(axis=1)
    assert do.plan(loop).gain == pytest.approx(values.mean() / 3)
