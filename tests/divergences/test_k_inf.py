import cvxpy as cp
import mpmath as mp
import numpy as np
import pytest

import del_opt as do
from del_opt.divergences.k_inf import k_inf
from del_opt.divergences.laws import Laws
from del_opt.structures.base import Freedom


def one_pair(row, reward, bias, lift, model=None, **freedom):
    mdp = do.MDP(np.tile(row, (len(row), 1, 1)), np.full(len(row), reward), reward_model=model)
    return k_inf(Laws.of(mdp, Freedom(**freedom)), bias, np.array([0]), np.array([lift])).cost[0]


@pytest.mark.parametrize("seed", range(12))
def test_against_cvxpy(seed):
    rng = np.random.default_rng(seed)
    row, bias, reward = rng.dirichlet(np.ones(5)), rng.uniform(0, 2, 5), [0.0, 0.3, 0.8, 1.0][seed % 4]
    if seed % 3:  # mass has to move outside the support
        row[bias.argmax()] = 0
        row /= row.sum()
    lift = rng.uniform(0.3, 0.9) * (1 - reward + bias.max() - row @ bias)
    law, mean = cp.Variable(5, nonneg=True), cp.Variable(bounds=[0, 1])
    cost = cp.sum(cp.rel_entr(row[row > 0], law[row > 0]))
    cost += sum(cp.rel_entr(old, new) for old, new in ((reward, mean), (1 - reward, 1 - mean)) if old)
    problem = cp.Problem(cp.Minimize(cost), [cp.sum(law) == 1, mean + law @ bias >= reward + row @ bias + lift])
    assert one_pair(row, reward, bias, lift) == pytest.approx(problem.solve(cp.CLARABEL), rel=1e-5)


def lifted_exactly(row, reward, bias, multiplier, sigma):
    """The lift and its KL for a given multiplier, in 80 digits."""
    laws = [(row, bias)] + ([] if sigma else [([1 - mp.mpf(reward), reward], [0, 1])])
    lift, cost = multiplier * sigma**2, (multiplier * sigma) ** 2 / 2
    for chances, values in laws:
        atoms = [(mp.mpf(p), mp.mpf(max(values)) - mp.mpf(v)) for p, v in zip(chances, values, strict=True) if p]
        low, high = mp.mpf(0), mp.mpf(1)
        for _ in range(240):
            floor = (low + high) / 2
            low, high = (floor, high) if sum(p / (floor + multiplier * d) for p, d in atoms) > 1 else (low, floor)
        lift += sum(p * d * (1 - 1 / (floor + multiplier * d)) for p, d in atoms)
        cost += sum(p * mp.log(floor + multiplier * d) for p, d in atoms)
    return float(lift), float(cost)


@pytest.mark.parametrize("multiplier", ["1e-12", "1e-8", "1e-4", "0.3", "30", "1e4"])
@pytest.mark.parametrize("sigma", [0, 0.5])
@pytest.mark.parametrize("row", [[0.5, 0.25, 0.25], [0.75, 0.25, 0], [1, 0, 0], [0.5, 0.5 - 2**-40, 2**-40]])
def test_against_high_precision(row, sigma, multiplier):
    bias = np.array([0.0, 0.7, 1.9])
    with mp.workdps(80):
        lift, cost = lifted_exactly(row, 0.25, bias, mp.mpf(multiplier), sigma)
    assert one_pair(row, 0.25, bias, lift, do.Gaussian(sigma) if sigma else None) == pytest.approx(
        cost, rel=1e-9, abs=0
    )


def test_each_freedom_has_its_ceiling():
    row, bias = [0.5, 0.5, 0.0], np.array([0.0, 1.0, 2.0])
    for ceiling, freedom in (
        (2.0, {}),
        (1.5, {"rewards": False}),
        (0.5, {"transitions": False}),
        (1, {"support": False}),
    ):
        assert np.isfinite(one_pair(row, 0.5, bias, ceiling - 1e-9, **freedom))
        assert one_pair(row, 0.5, bias, ceiling, **freedom) == np.inf
