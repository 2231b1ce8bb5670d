"""A small question for each form of multipliers."""

import cvxpy as cp
import numpy as np

import del_opt as do
from tests.factored_cases import random_case
from tests.parametric_cases import hidden_family, hidden_span
from tests.random_questions import question
from tests.reward_cases import STRUCTURES, hills

ARMS = do.generators.bandit([0.9, 0.5, 0.4, 0.3])


def _with_a_chance_that_stays_zero(theta):
    """The two chances of 0 at the second action move in opposite ways, so θ[1] cannot move at all."""
    rows = np.tile([0.5, 0.5, 0.0, 0.0], (4, 2, 1))
    rows[:, 0] = 0.25
    rows[0, 1] += theta[1] * np.array([0, 0, 1, -1])
    return rows, np.tile([0.8, theta[0]], (4, 1))


def _in_every_cone(P, R):
    old = ARMS.rewards.ravel()
    return [
        cp.norm(R - old) <= 0.7,
        cp.log_sum_exp(R) <= 2.06,
        cp.PowCone3D(R[2], 1.2 - R[1], R[3], 0.5),
        cp.lambda_max(cp.bmat([[R[1], R[3]], [R[3], R[2]]])) <= 1.2,
    ]


def _posed(mdp, structure, **options):
    return {"mdp": mdp, "structure": structure, **options}


def _family(*arguments, **options):
    family = hidden_family(*arguments)
    return _posed(family.mdp, family.structure, **options)


def _two_clusters(n_states):
    smooth = do.generators.two_cluster_structures(n_states)["lipschitz"]
    return _posed(do.generators.two_cluster(n_states, noisy=True), smooth, tol=0.01)


def _linear_bandit():
    """Its gaps are so wide that the Fisher information settles nothing, and most arms lie within the others' hull."""
    random = np.random.default_rng(0)
    features = np.vstack([[0, 0], np.abs(random.normal(size=(20, 2)))])
    means = np.append(0.9, random.uniform(0.1, 0.2, 20))
    return _posed(do.generators.bandit(means), do.LinearRewards(np.column_stack([means, features])[None]))


def questions():
    return {
        "lazy-rows": _two_clusters(4),
        "helpers": _posed(*question("convex-with-helpers", 1, gaussian=True)),
        "every-cone": _posed(ARMS, do.Convex(_in_every_cone)),
        "branches": _posed(do.generators.bandit([0.1, 0.5, 0.9, 0.6, 0.3]), do.Unimodal()),
        "edges": _two_clusters(24),
        "planes": _linear_bandit(),
        "free-half": _posed(*hidden_span(0, do.LinearMixture)),
        "equalities": _posed(
            do.MDP(*_with_a_chance_that_stays_zero([0.3, 0])), do.Parametric(_with_a_chance_that_stays_zero, [0.3, 0])
        ),
        "tables": _posed(*random_case(1)[:2]),
        "step-boxes": _family(1, 2, True, tol=0.01),
        "affine-edges": _posed(hills(do.Bernoulli()), STRUCTURES["lipschitz"][0], tol=0.3),
        "affine-sums": _posed(hills(do.Gaussian(0.5)), STRUCTURES["energy"][0] & do.KnownTransitions(), tol=0.2),
    }
