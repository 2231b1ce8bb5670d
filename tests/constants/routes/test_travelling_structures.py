"""Every structure, reward model and relaxation on MDPs with away states, and the certificates that they give."""

import pickle
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

import del_opt as do
from del_opt.constants.proofs.forms import BoxTree
from tests.travelling_cases import EXPECTED, case, dense, net_inflow


def lipschitz(mdp):
    points = [np.arange(count) for count in mdp.rewards.shape]
    least = do.least_lipschitz_constants(mdp, *points)
    return do.Lipschitz(*points, 1.1 * least.L, 1.1 * least.L_action)


def linear_rewards(mdp):
    others = np.random.default_rng(0).uniform(size=(*mdp.rewards.shape, 4))
    return do.LinearRewards(np.dstack([mdp.rewards, others]))


def linear_mixture(mdp):
    others = np.random.default_rng(0).dirichlet(np.ones(mdp.n_states), (4, *mdp.rewards.shape))
    return do.LinearMixture(np.array([dense(mdp), *others]))


COUPLED = {
    "lipschitz": lipschitz,
    "linear rewards": linear_rewards,
    "linear mixture": linear_mixture,
    "unimodal": lambda mdp: do.Unimodal(),
    "convex": lambda mdp: do.Convex(lambda P, R: [cp.sum(R) <= mdp.rewards.sum() + 0.3]),
}


@pytest.mark.many_cases
@pytest.mark.parametrize("name", COUPLED)
def test_a_coupled_structure_lies_between_its_partial_bound_and_no_structure(name):
    mdp = case("corridor_3")
    structure = COUPLED[name](mdp)
    k = do.regret_constant(mdp, structure)
    assert k.lower >= do.regret_constant(mdp, structure, "partial").lower * (1 - 1e-4)
    assert k.lower <= k.upper <= EXPECTED["corridor_3"]["unstructured"] * (1 + 1e-3)
    assert do.verify(k.certificate(), structure)


def test_one_candidate_costs_a_round_trip_over_its_divergence():
    """Going out and coming back each lose 0.4 of the gain, and only the way back tells the two apart."""
    moves = np.eye(2)[[[0, 1], [0, 0]]]
    mdp, rival = (do.MDP(moves, [[0.5, 0.1], [back, -9]], reward_model=do.Gaussian(1.0)) for back in (0.1, 1.1))
    k = do.regret_constant(mdp, do.Candidates([mdp, rival]))
    assert k.kind == "exact"
    assert k.value == pytest.approx(0.8 / 0.5)
    assert do.verify(k.certificate())


@pytest.mark.many_cases
@pytest.mark.parametrize("name", ["side_room", "corridor_3", "sparse_2"])
def test_the_relaxations_are_flows_that_cost_at_least_the_constant(name):
    mdp = case(name)
    structure = lipschitz(mdp)
    floor = do.regret_constant(mdp, structure).lower
    for method in ("envelope", "pinsker"):
        for known, least in ((None, EXPECTED[name]["unstructured"] * (1 - 1e-3)), (structure, floor)):
            k = do.regret_constant(mdp, known, method)
            assert least <= k.upper < np.inf
            assert np.abs(net_inflow(mdp, k.rates)[~k.plan.recurrent]).max() < 1e-9
            for model in (k.programme.to_pyomo(), k.programme.to_cvxpy()):
                assert k.programme.solve(model).value == pytest.approx(k.upper, rel=1e-5)


@pytest.mark.parametrize("model", [do.Gaussian(0.5), do.Poisson(), do.Joint(0, 1)], ids=repr)
@pytest.mark.parametrize("ergodic", [False, True])
def test_every_reward_model_has_a_certificate_that_survives_its_file(model, ergodic, tmp_path):
    mdp = case("corridor_3")
    transitions = 0.9 * dense(mdp) + 0.1 / mdp.n_states if ergodic else dense(mdp)
    k = do.regret_constant(do.MDP(transitions, mdp.rewards, reward_model=model))
    assert 0 < k.lower <= k.upper < np.inf
    k.certificate().save(tmp_path / "proof.json")
    assert do.verify(tmp_path / "proof.json")
    assert do.Certificate.load(tmp_path / "proof.json").lower == pytest.approx(k.lower, rel=1e-5)


def test_a_result_can_be_pickled():
    k = do.regret_constant(case("corridor_3"))
    again = pickle.loads(pickle.dumps(k))
    assert (again.lower, again.upper) == (k.lower, k.upper)
    assert do.verify(again.certificate())


def with_witnesses(certificate, change):
    return replace(certificate, witnesses=tuple(map(change, certificate.witnesses)))


def unbalanced(certificate):
    """More on the pair with no gap at an away state, which costs nothing and tells no less."""
    plan = do.plan(certificate.mdp)
    free = (plan.gaps == 0) & ~plan.recurrent[:, None]
    return replace(certificate, rates=certificate.rates * np.where(free, 2, 1))


def without_last_leaf(certificate):
    return replace(certificate, flow=certificate.flow._replace(upper=BoxTree(certificate.flow.upper.entries[:-1])))


FORGERIES = {
    "a higher lower end": lambda c: replace(c, lower=1.01 * c.lower, upper=1.02 * c.upper),
    "a lower upper end": lambda c: replace(c, lower=0.98 * c.lower, upper=0.99 * c.upper),
    "smaller rates": lambda c: replace(c, lower=0.98 * c.lower, upper=0.99 * c.upper, rates=0.99 * c.rates),
    "heavier witnesses": lambda c: with_witnesses(c, lambda each: replace(each, weight=1.01 * each.weight)),
    "poorer witnesses": lambda c: with_witnesses(c, lambda each: replace(each, means=0.99 * each.means)),
    "other policies": lambda c: with_witnesses(c, lambda each: replace(each, policy=1 - each.policy)),
    "no flow": unbalanced,
    "a missing box": without_last_leaf,
}


@pytest.mark.many_cases
@pytest.mark.parametrize("name", FORGERIES)
def test_a_forged_certificate_is_rejected(name):
    certificate = do.regret_constant(case("corridor_3")).certificate()
    assert do.verify(certificate)
    assert not do.verify(FORGERIES[name](certificate))
