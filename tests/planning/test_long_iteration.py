"""The quick way for grids, corridors and queues must give what plain policy iteration does."""

import numpy as np
import pytest

import del_opt as do
from benchmarks import shapes
from del_opt.planning import long_iteration, planner
from del_opt.planning.chain import Chain
from del_opt.planning.long_iteration import LongIteration
from del_opt.planning.policy_iteration import PolicyIteration
from del_opt.planning.preconditioner import IncompleteElimination


@pytest.fixture
def attempts(monkeypatch):
    """Small MDPs take the quick way too, and this lists the kinds of iteration that were tried."""
    kinds = []
    solve_by = planner._solve_by

    def noting(iteration, *rest):
        kinds.append(type(iteration))
        return solve_by(iteration, *rest)

    monkeypatch.setattr(long_iteration, "_LEAST_STATES", 0)
    monkeypatch.setattr(planner, "_solve_by", noting)
    return kinds


def with_penalties(mdp):
    rewards = np.where(np.arange(mdp.rewards.size).reshape(mdp.rewards.shape) % 23 == 0, -1e3, mdp.rewards)
    return do.MDP(mdp.kernel, 1e-6 * rewards, reward_model=do.Gaussian(1.0))


SHAPES = {
    "corridor": lambda: shapes.corridor(400),
    "corridor whose target moves": lambda: shapes.corridor(400, slip=0.42, seed=3),
    "grid": lambda: shapes.grid(400),
    "grid with near-ties": lambda: shapes.grid(900, goal=True),
    "certain grid": lambda: shapes.grid(400, slip=0, goal=True),
    "rooms": lambda: shapes.grid(400, goal=True, room=5),
    "queue": lambda: shapes.queue(400),
    "two queues": lambda: shapes.two_queues(400),
    "penalties": lambda: with_penalties(shapes.grid(400, seed=1)),
}


@pytest.mark.many_cases
@pytest.mark.parametrize("shape", SHAPES)
def test_both_ways_agree_within_their_stated_errors(shape, attempts, monkeypatch):
    mdp = SHAPES[shape]()
    quick = do.plan(mdp)
    assert attempts == [LongIteration]
    monkeypatch.undo()
    plain = do.plan(mdp)
    assert quick.gain == pytest.approx(plain.gain, rel=1e-15)
    assert (quick.optimal == plain.optimal).all()
    assert (np.abs(quick.gaps - plain.gaps) <= quick.gap_errors + plain.gap_errors).all()


def test_two_equal_peaks_keep_their_symmetry(attempts):
    """Making for one of them meets the equation to rounding too, with quite another h."""
    rewards = np.zeros((70, 2))
    rewards[[23, -24]] = 1
    solved = do.plan(do.MDP(shapes.corridor(70).kernel, rewards))
    assert attempts == [LongIteration, PolicyIteration]
    assert solved.bias == pytest.approx(solved.bias[::-1], abs=1e-3)


def test_unequal_gains_are_refused(attempts):
    hall = shapes.corridor(300)
    kernel = hall.kernel.toarray()
    kernel[:2] = np.eye(300)[0]
    rewards = hall.rewards.copy()
    rewards[0] = 0.25
    kernel[2] = kernel[3] = np.eye(300)[2]
    with pytest.raises(do.GainError, match=r"earns at most 0\.25"):
        do.plan(do.MDP(kernel.reshape(300, 2, 300), rewards))
    assert attempts == [LongIteration]


@pytest.mark.parametrize(("shape", "negligible"), [(shapes.corridor, 0.01), (shapes.grid, 0.0)])
def test_elimination_that_leaves_nothing_out_is_exact(shape, negligible):
    mdp = shape(100, slip=0.4)
    rng = np.random.default_rng(0)
    chain = Chain.of_policy(mdp.kernel, np.ones(100, dtype=int))
    anchors = np.array([99])
    rewards = rng.uniform(size=100)
    bias = IncompleteElimination(chain, anchors, anchors.repeat(100), 1e-3, np.arange(100.0), negligible).solve(rewards)
    gain = bias[99]
    bias[99] = 0
    assert gain + bias == pytest.approx(rewards + 0.999 * chain.matrix() @ bias)
