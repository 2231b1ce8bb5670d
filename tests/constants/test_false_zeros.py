"""K = 0 needs a proof: neither a solver's "infeasible" nor a few probes of `build` are one."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

import del_opt as do

MDP = do.generators.random_mdp(2, 2, seed=1)
ARMS = do.generators.bandit([0.6, 0.3])


def kl(p, q):
    return p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))


ALWAYS_TRUE = {
    "exp": lambda R, big: cp.sum(cp.exp(R + np.log(big))) <= 20 * big,
    "log_det": lambda R, big: cp.log_det(big * cp.diag(R + 1)) >= 4 * np.log(big) - 1,
    "log": lambda R, big: cp.sum(cp.log(big * (R + 1))) >= 4 * np.log(big) - 1,
    "power": lambda R, big: cp.sum(cp.power(big * (R + 1), 1.5)) <= 20 * big**1.5,
    "steep": lambda R, big: cp.sum(cp.exp(np.log(big) * R)) <= 5 * big,
    "inverse": lambda R, big: cp.sum(cp.inv_pos((R + 1) / big)) <= 5 * big,
}


@pytest.mark.many_cases
@pytest.mark.parametrize("big", [1e10, 1e19, 1e5, 1e14])
@pytest.mark.parametrize("atom", ALWAYS_TRUE)
def test_a_constraint_that_always_holds_changes_nothing_at_any_scale(atom, big):
    structure = do.Convex(lambda P, R: [ALWAYS_TRUE[atom](R, big)])
    k = do.regret_constant(MDP, structure)
    assert k.value == pytest.approx(do.regret_constant(MDP).value, rel=2e-4)
    zero = replace(k.certificate(), lower=0.0, upper=0.0, witnesses=(), rates=np.zeros((2, 2)))
    assert not do.verify(zero)


@pytest.mark.filterwarnings("ignore:The bracket")
@pytest.mark.parametrize("big", [1.0, 1e10, 1e19])
@pytest.mark.parametrize(("cap", "right"), [(0.55, 0.0), (0.7, 0.3 / kl(0.3, 0.6))])
def test_a_cap_that_is_written_with_large_numbers_keeps_k_in_the_bracket(cap, right, big):
    k = do.regret_constant(ARMS, do.Convex(lambda P, R: [cp.exp(R[1] + np.log(big)) <= np.exp(cap) * big]))
    assert k.lower <= right <= k.upper
    assert big > 1 or k.kind == "exact"


@pytest.mark.filterwarnings("ignore:The bracket")
def test_a_normal_mean_may_move_any_distance():
    arms = do.generators.bandit([0.6, 0.3, 0.0], reward_model=do.Gaussian(1))
    k = do.regret_constant(arms, do.Convex(lambda P, R: [R[1] <= 0.3 - 1e-5 * R[2], R[2] <= 0]))
    assert k.lower <= 0.6 / (3e4**2 / 2) <= k.upper


def arm(second):
    return lambda theta: ([[[1.0], [1.0]]], [[0.6, second(*theta)]])


BENT = {
    "late kink": (lambda a: 0.3 + 1.5 * max(a - 0.6, 0), [0.1], (0, 1)),
    "kink at the edge": (lambda a: 0.3 + 500 * max(a - 0.999, 0), [0.1], (0, 1)),
    "kink below": (lambda a: 0.3 + 1e-3 * max(-500 - a, 0), [0.1], (-1e3, 1)),
    "no bounds": (lambda a: min(0.3 + 1e-4 * max(a - 1e3, 0), 0.9), [0.1], None),
    "bump": (lambda a: 0.3 + 8 * max(0.05 - abs(a - 0.8), 0), [0.1], (0, 1)),
    "corner": (lambda a, b, c: 0.3 + 5 * max(a + b + c - 2.9, 0), [0.1] * 3, (0, 1)),
    "tiny units": (lambda a: 0.3 + 1.5e12 * max(a - 0.6e-12, 0), [1e-13], (0, 1e-12)),
    "past the range": (lambda a: abs(0.4 - a), [0.1], (0.05, 1.2)),
}


@pytest.mark.parametrize("name", BENT)
@pytest.mark.parametrize("problem", [ARMS, do.Episodic(ARMS, horizon=2, start=0)], ids=["plain", "episodes"])
def test_a_build_that_bends_anywhere_in_its_bounds_is_refused(name, problem):
    second, theta, bounds = BENT[name]
    with pytest.raises(do.StructureError, match="not affine"):
        do.regret_constant(problem, do.Parametric(arm(second), theta, bounds))


def test_so_is_one_that_bends_only_where_optimal_play_sees_nothing():
    def build(theta):
        return [[[1.0], [1.0]]], [[theta[0], 0.3 + 0.4 * (abs(theta[0] - 0.6) < 1e-9 and theta[1] > 0.9)]]

    with pytest.raises(do.StructureError, match="not affine"):
        do.regret_constant(ARMS, do.Parametric(build, [0.6, 0.1], (0, 1)))


@pytest.mark.parametrize("second", [lambda a: a, lambda a: min(max(a, 0), 1), lambda a: a if a < 50 else 1 / 0])
def test_a_build_that_gives_no_other_mdp_is_taken(second):
    k = do.regret_constant(ARMS, do.Parametric(arm(second), [0.3]))
    assert k.value == pytest.approx(0.3 / kl(0.3, 0.6), rel=2e-4)
