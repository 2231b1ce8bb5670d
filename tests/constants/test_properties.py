import json
from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse

import del_opt as do
from benchmarks.baselines import scalar_constant
from tests.reference_cases import EXPECTED, case, lipschitz

METHODS = ("exact", "envelope", "pinsker")


def smooth(seed, n_states=7, n_actions=4):
    mdp = do.generators.smooth_random_mdp(n_states, n_actions, roughness=0.5, seed=seed)
    return mdp, do.generators.smooth_random_structures(mdp, slack=1.02)["lipschitz"]


def rising(*values):
    return all(low <= high * (1 + 1e-7) for low, high in pairwise(values))


@pytest.mark.many_cases
@pytest.mark.parametrize("seed", range(8))
def test_the_chains_of_inequalities(seed):
    mdp, structure = smooth(seed)
    exact, envelope, pinsker = (do.regret_constant(mdp, structure, method) for method in METHODS)
    free, free_pinsker = do.regret_constant(mdp).value, do.regret_constant(mdp, method="pinsker").value
    paper = do.paper_bounds(mdp, structure)
    assert rising(exact.lower, exact.value, envelope.value, pinsker.value, free_pinsker, paper.unstructured_bound)
    assert rising(envelope.value, free, free_pinsker / 4)
    assert rising(pinsker.value, paper.cover, paper.lipschitz_bound)
    assert paper.unstructured == pytest.approx(free_pinsker)
    assert (pinsker.programme.weights @ paper.cover_rates[pinsker.plan.suboptimal] >= 1 - 1e-12).all()


def test_the_closed_forms_on_the_two_clusters():
    paper = do.paper_bounds(do.generators.two_cluster(64), do.generators.two_cluster_structures(64)["lipschitz"])
    height, least = 14 / 9, 4 / 9
    assert paper.unstructured == pytest.approx(9.8 * 64)
    assert paper.effective_states == 64
    # Points are 0.2 / 31 apart in ℓ, so a ball of radius δ_min / 4 (H + 1) covers 12 of a cluster's 32 from its end.
    assert np.count_nonzero(paper.cover_rates[np.isfinite(paper.cover_rates)]) in (4, 5, 6)
    many = do.paper_bounds(do.generators.two_cluster(128), do.generators.two_cluster_structures(128)["lipschitz"])
    assert many.effective_states == pytest.approx(1.2 / (least / (8 * 2 * height)) + 1)
    assert many.lipschitz_bound == pytest.approx(8 * height**3 * many.effective_states * 2 / least**2)


@pytest.mark.parametrize("seed", range(3))
def test_against_scalar_root_finding(seed):
    mdp, structure = smooth(seed, 5, 3)
    given = mdp.dense_kernel(), mdp.rewards.ravel(), do.plan(mdp)
    assert do.regret_constant(mdp).value == pytest.approx(scalar_constant(*given), rel=1e-7)
    envelope = scalar_constant(*given, structure.distances(5, 3).rewards)
    assert do.regret_constant(mdp, structure, "envelope").value == pytest.approx(envelope, rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(3))
def test_relabelling_and_sparse_form_change_nothing(seed, method):
    (mdp, structure), rng = smooth(seed), np.random.default_rng(seed)
    states, actions = rng.permutation(7), rng.permutation(4)
    kernel = sparse.csr_array(mdp.transitions[np.ix_(states, actions, states)].reshape(28, 7))
    moved = do.Lipschitz(
        structure.state_points[states], structure.action_points[actions], structure.L, structure.L_action
    )
    found = do.regret_constant(do.MDP(kernel, mdp.rewards[np.ix_(states, actions)]), moved, method, tol=1e-6)
    assert found.value == pytest.approx(do.regret_constant(mdp, structure, method, tol=1e-6).value, rel=2e-6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("low", "width"), [(-1, 6), (0, 1e-6), (1e3, 1e6)])
def test_k_scales_with_the_rewards_and_their_range(low, width, method):
    mdp, structure = case("two_cluster_noisy_8"), lipschitz("two_cluster_noisy_8")
    scaled = mdp.replace(rewards=low + width * mdp.rewards, reward_model=do.Bernoulli(low, low + width))
    for known in (None, structure):
        expected = width * do.regret_constant(mdp, known, method, tol=1e-6).value
        assert do.regret_constant(scaled, known, method, tol=1e-6).value == pytest.approx(expected, rel=2e-6)


def test_an_unavailable_action_changes_nothing():
    mdp, structure = smooth(0, 5, 3)
    wider = do.MDP(np.pad(mdp.transitions, ((0, 0), (0, 1), (0, 0))), np.pad(mdp.rewards, ((0, 0), (0, 1))))
    spread = do.Lipschitz(structure.state_points, [0, 0.5, 1, 0.25], structure.L, structure.L_action)
    for method in METHODS:
        found, expected = do.regret_constant(wider, spread, method), do.regret_constant(mdp, structure, method)
        assert found.value == pytest.approx(expected.value, rel=1e-4)
        assert not found.rates[:, 3].any()


def test_relaxations_prove_no_lower_end():
    mdp = do.generators.two_cluster()
    for method in ("envelope", "pinsker"):
        found = do.regret_constant(mdp, method=method)
        assert (found.kind, found.lower, found.upper) == (do.Kind.UPPER_ESTIMATE, 0, found.value)
        assert "does not bound regret from below" in str(found)


def test_a_partial_bound_says_so():
    exact = do.regret_constant(case("side_room"), method="partial")
    assert (exact.kind, exact.upper) == (do.Kind.PARTIAL_BOUND, np.inf)
    assert exact.lower == pytest.approx(EXPECTED["side_room"]["unstructured_exact"])
    assert "States left out" in str(exact)
    assert json.loads(exact.to_json(), parse_constant=pytest.fail)["upper"] is None


def test_the_parts_of_a_result_add_up():
    mdp = do.generators.river_swim(4)
    found = do.regret_constant(mdp)
    table = found.to_frame()
    assert table[["regret", "dual", "share"]].sum().tolist() == pytest.approx([found.value, found.value, 1])
    for state in range(4):
        confusing = found.confusing_model(state, "left")
        assert do.plan(confusing, tie_tol=1e-8).optimal[state].all()
        old, new = (
            np.append(each.transitions[state, 1], [r := each.rewards[state, 1], 1 - r]) for each in (mdp, confusing)
        )
        assert old[old > 0] @ np.log(old[old > 0] / new[old > 0]) * found.rates[state, 1] == pytest.approx(1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "exakt"}, "method must be one of"),
        ({"tol": 0}, "tol must be above 0"),
        ({"backend": "gurobi"}, "backend must be one of"),
        ({"structure": "lipschitz"}, "expected a structure"),
        ({"structure": do.Unimodal(), "method": "pinsker"}, "does not apply to Unimodal; use 'exact'"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(do.InputError, match=message):
        do.regret_constant(do.generators.bandit([0.2, 0.5]), **options)
