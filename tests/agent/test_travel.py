"""The agent that travels: its parts against plain solvers, and its runs where exploring means a trip."""

import tracemalloc

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import rel_entr

import del_opt as do
from del_opt import generators
from del_opt._support.interpreted import interpret
from del_opt.agent.travel import kl_ball
from del_opt.agent.travel.evaluation import Chain, evaluate


@pytest.mark.parametrize("is_normal", [False, True])
@pytest.mark.parametrize(("budget", "count", "least_depth"), [(0.3, 40, 0.0), (3.0, 5, 0.5), (9.0, 1000, 2.0)])
def test_a_budget_buys_the_greatest_lift(budget, count, least_depth, is_normal):
    seen, depths, mean = np.array([0.5, 0.3, 0.2]), least_depth + np.array([0.0, 0.4, 1.5]), 0.3

    def divergence(law):
        of_coin = rel_entr([mean, 1 - mean], [law[0], 1 - law[0]]).sum()
        return count * ((law[0] - mean) ** 2 / 2 if is_normal else of_coin) + count * rel_entr(seen, law[1:]).sum()

    def loss(law):
        return law[1:] @ depths - law[0]

    limits = [lambda law: budget - divergence(law), lambda law: 1 - law[1:].sum()]
    start = np.append(mean, seen)
    best = minimize(
        loss,
        start,
        bounds=[(1e-6, 9 if is_normal else 1 - 1e-6)] + [(1e-6, 1)] * 3,
        constraints=[{"type": "ineq", "fun": limit} for limit in limits],
        tol=1e-12,
    )
    chances = seen.copy()
    arguments = (budget, mean, count, is_normal, chances, depths, count, 1.0)
    found = np.append(interpret(kl_ball.maximise_in_ball.py_func, arguments), chances)
    assert divergence(found) == pytest.approx(budget, rel=0.02)
    assert loss(start) - loss(found) == pytest.approx(loss(start) - best.fun, rel=0.02)


@pytest.mark.parametrize(("size", "reach"), [(9, 9), (300, 300), (300, 2)], ids=["small", "mixing", "slow"])
def test_the_potential_of_a_chain_solves_its_equation(size, reach):
    rng = np.random.default_rng(0)
    next_states = (np.arange(size)[:, None] + rng.integers(-reach, reach + 1, (size, 4))) % size
    chances = 0.9999 * rng.dirichlet(np.ones(4), size)
    chain = Chain(4 * np.arange(size + 1), next_states.ravel(), chances.ravel(), rng.random(size))
    potential = np.zeros(size)
    gain = evaluate(chain, 5, potential, 0.0, 1e-8)
    assert potential[5] == 0
    assert gain + potential == pytest.approx(chain.rewards + (chances * potential[next_states]).sum(axis=1), abs=1e-7)


@pytest.mark.parametrize(
    ("mdp", "horizon"),
    [
        (generators.six_arms(), 100_000),
        (generators.strens_chain(20, slip=0.05), 20_000),
        (generators.deep_sea(8), 20_000),
    ],
    ids=["six arms", "slippery chain", "deep sea"],
)
def test_leaves_the_poor_loop_that_is_near(mdp, horizon):
    for seed in range(3):
        run = do.simulate(mdp, do.DEL(*mdp.rewards.shape), horizon, seed)
        late = run.pseudo_regret[-1] - np.interp(horizon / 2, run.steps, run.pseudo_regret)
        assert late < 0.05 * do.plan(mdp).gain * horizon / 2


def test_regret_slows_although_a_state_is_never_found():
    corridor = generators.corridor(4)
    rows = np.pad(corridor.dense_kernel().reshape(4, 2, 4), ((0, 1), (0, 0), (0, 1)))
    rows[4, :, 0] = 1
    run = do.simulate(do.MDP(rows, np.pad(corridor.rewards, ((0, 1), (0, 0)))), do.DEL(5, 2), 1_000_000)
    assert run.pseudo_regret[-1] < 4 * np.interp(100_000, run.steps, run.pseudo_regret)


@pytest.mark.parametrize("unit", [2.0**-40, 2.0**40])
@pytest.mark.parametrize("model", [lambda unit: do.Bernoulli(0, unit), do.Gaussian], ids=["coins", "normal"])
def test_the_unit_of_the_rewards_changes_no_action(model, unit):
    chain = generators.strens_chain(6)
    mdps = [chain.replace(rewards=each * chain.rewards, reward_model=model(each)) for each in (1.0, unit)]
    plain, scaled = (do.simulate(mdp, do.DEL(6, 2), 3000).visits for mdp in mdps)
    assert np.array_equal(plain, scaled)


def test_memory_follows_the_moves_that_were_seen():
    mdp = generators.random_mdp(2000, 2, successors=3, seed=0)
    do.simulate(mdp, do.DEL(2000, 2), 10, points=1)
    tracemalloc.start()
    do.simulate(mdp, do.DEL(2000, 2), 5000, points=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2000**2 / 4
