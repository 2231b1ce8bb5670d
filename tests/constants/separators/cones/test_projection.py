"""The maximum-likelihood fit of a structure, against closed forms and a plain cone programme."""

import cvxpy as cp
import numpy as np
import pytest

import del_opt as do
from benchmarks.baselines import lipschitz_constraints
from del_opt.constants.separators.cones.projection import nearest_member


def test_equal_arms_get_their_pooled_mean():
    estimate, counts = do.generators.bandit([0.2, 0.8, 0.5]), np.array([30.0, 10.0, 5.0])
    _, means = nearest_member(estimate, do.Convex(lambda _, R: [R[0] == R[1]]), counts)
    assert means == pytest.approx([0.35, 0.35, 0.5], abs=1e-4)


def test_gaussian_linear_rewards_get_weighted_least_squares():
    rng = np.random.default_rng(0)
    features, seen, counts = rng.normal(size=(6, 2)), rng.normal(size=6), rng.uniform(1, 50, 6)
    theta = np.linalg.lstsq(features * np.sqrt(counts)[:, None], seen * np.sqrt(counts))[0]
    _, means = nearest_member(
        do.generators.bandit(seen, reward_model=do.Gaussian()), do.LinearRewards(features), counts
    )
    assert means == pytest.approx(features @ theta, abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_a_lipschitz_fit_has_the_least_divergence(seed):
    estimate, counts = do.generators.random_mdp(3, 2, seed=seed), np.random.default_rng(seed).uniform(1, 30, 6)
    structure = do.Lipschitz([0, 1, 2], [0, 1], L=0.15)
    old_rows, old_means = estimate.dense_kernel(), estimate.rewards.ravel()
    rows, means = cp.Variable((6, 3)), cp.Variable(6)
    of_rewards = cp.rel_entr(old_means, means) + cp.rel_entr(1 - old_means, 1 - means)
    cost = counts @ (cp.sum(cp.rel_entr(old_rows, rows), axis=1) + of_rewards)
    inside = lipschitz_constraints(structure.distances(3, 2).rewards)(rows, means)
    assert cp.Problem(cp.Minimize(cost), [cp.sum(rows, axis=1) == 1, *inside]).solve(cp.CLARABEL) > 1
    found_rows, found_means = nearest_member(estimate, structure, counts)
    assert found_rows == pytest.approx(rows.value, abs=1e-3)
    assert found_means == pytest.approx(means.value, abs=1e-3)
