"""The solver for Lipschitz constraints alone, on MDPs so small that others can check it."""

import pickle

import numpy as np
import pytest

import del_opt as do
from del_opt.constants.proofs.membership import _distance_by_edges
from del_opt.constants.separators.cones.subproblem import Subproblem
from del_opt.constants.vetting import restated
from del_opt.divergences.witness import Witness
from del_opt.formulations.question import Question
from del_opt.solvers.neighbourhoods import path
from del_opt.structures import lipschitz_nearby
from tests.constants.separators.cones.test_cutting_planes import assert_holds
from tests.reference_cases import EXPECTED, case, having, lipschitz


@pytest.fixture(autouse=True)
def at_any_size(monkeypatch):
    monkeypatch.setattr(lipschitz_nearby, "_FEW_ENTRIES", 0)


def scattered(seed, *, dimension=2, sparse=False, model=None, scale=1.0, alpha=1.0):
    """Waves over random points, with constants that only just hold them."""
    rng = np.random.default_rng(seed)
    states, actions = rng.uniform(size=(6, dimension)), np.array([0, 0.3, 1])
    points = np.column_stack([np.repeat(states, 3, axis=0), np.tile(actions, 6)])
    rows = np.exp(np.sin(points @ rng.normal(size=(dimension + 1, 6)) + rng.uniform(0, 6, 6)))
    if sparse:
        rows = np.maximum(rows - np.median(rows, axis=1, keepdims=True), 0) + 0.1 * np.eye(6)[0]
    rows /= rows.sum(axis=1, keepdims=True)
    means = 0.5 + 0.4 * np.sin(2 * points @ rng.normal(size=dimension + 1))
    mdp = do.MDP(rows.reshape(6, 3, 6), scale * means.reshape(6, 3), reward_model=model)
    least = do.least_lipschitz_constants(mdp, states, actions, alpha=alpha)
    of_rewards = {"L_reward": 1.1 * least.L_reward, "L_reward_action": 1.1 * least.L_reward_action}
    return mdp, do.Lipschitz(
        states, actions, 1.1 * least.L_transition, 1.1 * least.L_transition_action, alpha, **of_rewards
    )


@pytest.mark.parametrize("name", [name for name in having("lipschitz_exact_between") if case(name).n_states <= 16])
def test_reference_brackets_with_no_cone_programme(monkeypatch, name):
    monkeypatch.delattr(Subproblem, "solve")
    found = do.regret_constant(case(name), lipschitz(name))
    assert_holds(found, *EXPECTED[name]["lipschitz_exact_between"], slack=1e-5)


@pytest.mark.many_cases
@pytest.mark.parametrize(
    ("options", "known"),
    [
        ({"dimension": 3}, do.Unstructured()),
        ({"alpha": 1.5, "model": do.Gaussian(1e-9), "scale": 1e-9}, do.Unstructured()),
        ({"alpha": 0.6, "model": do.Bernoulli(0, 1e9), "scale": 1e9}, do.KnownTransitions()),
        ({"sparse": True}, do.Unstructured()),
        ({"sparse": True}, do.KnownSupport()),
        ({"sparse": True}, do.KnownRewards()),
    ],
)
def test_against_the_cone_programmes(monkeypatch, options, known):
    mdp, structure = scattered(1, **options)
    found = do.regret_constant(mdp, structure & known, "partial")
    assert 0 < found.value < 0.999 * do.regret_constant(mdp, known, "partial").value
    monkeypatch.setattr(lipschitz_nearby, "_FEW_ENTRIES", np.inf)  # The verifier, too, then takes the general way.
    expected = do.regret_constant(mdp, structure & known, "partial")
    assert_holds(found, expected.lower, expected.value)


def test_ties_are_edges_of_no_length():
    mdp, structures = case("two_cluster_noisy_8"), do.generators.two_cluster_structures(8)
    found = do.regret_constant(mdp, structures["lipschitz"] & structures["tied"])
    assert_holds(found, do.regret_constant(mdp, structures["tied"]).value)


def test_gradients_agree_with_those_of_the_cone_programmes(monkeypatch):
    question = scattered(2, dimension=1)
    found = do.gradient(*question)
    monkeypatch.setattr(lipschitz_nearby, "_FEW_ENTRIES", np.inf)
    expected = do.gradient(*question)
    assert min(expected.L, expected.L_reward) > 0
    for name in ("rewards", "transitions", "L", "L_action", "L_reward", "L_reward_action"):
        slopes = getattr(expected, name)
        assert getattr(found, name) == pytest.approx(slopes, abs=2e-3 * np.abs(slopes).max())


@pytest.mark.filterwarnings("ignore::del_opt.DelOptWarning")
@pytest.mark.parametrize("noise", [1e-6, 0.1])
def test_a_lying_solver_cannot_make_the_bracket_wrong(monkeypatch, noise):
    real, rng = path.solve, np.random.default_rng(0)

    def lying(problem, iterate, *rest):
        real(problem, iterate, *rest)
        for part in iterate:
            part *= rng.lognormal(0, noise, len(part))
        return True

    monkeypatch.setattr(path, "solve", lying)
    with do.limits(cone_pairs=0):  # so that nothing makes up for it
        found = do.regret_constant(case("two_cluster_4"), lipschitz("two_cluster_4"), tol=1e-3)
    low, high = EXPECTED["two_cluster_4"]["lipschitz_exact_between"]
    assert found.lower <= high
    assert found.upper >= low * (1 - 1e-5)


def test_the_cone_programmes_take_over_where_it_fails(monkeypatch):
    monkeypatch.setattr(path, "solve", lambda *_: False)
    found = do.regret_constant(case("two_cluster_4"), lipschitz("two_cluster_4"))
    assert_holds(found, *EXPECTED["two_cluster_4"]["lipschitz_exact_between"], slack=1e-5)


@pytest.mark.parametrize("sparse", [False, True])
def test_the_changed_pairs_show_the_whole_violation(sparse):
    mdp, structure = scattered(3, sparse=sparse)
    question, rng = Question.checked(mdp, structure, "exact", None), np.random.default_rng(0)
    violations = []
    for size in np.logspace(-4, 0, 60):
        pairs = rng.choice(18, 4, replace=False)
        shares = size * rng.integers(2, size=(2, 4))
        rows = (1 - shares[0, :, None]) * mdp.dense_kernel()[pairs] + shares[0, :, None] * rng.dirichlet(np.ones(6), 4)
        witness = Witness(pairs[0], pairs, rows, mdp.rewards.flat[pairs] * (1 - shares[1] / 2))
        violations.append(max(0, structure.violation(mdp, *witness.arrays(mdp))))
        assert _distance_by_edges(restated(question).setting, witness) == pytest.approx(violations[-1], abs=1e-14)
    assert 0 < np.count_nonzero(np.array(violations) > 1e-9) < 60


def test_a_result_and_its_certificate_can_be_stored(tmp_path):
    found = pickle.loads(pickle.dumps(do.regret_constant(*scattered(0))))
    found.certificate().save(tmp_path / "k.json")
    assert do.verify(tmp_path / "k.json")
