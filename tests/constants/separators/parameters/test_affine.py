import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse, special

import del_opt as do
from tests.parametric_cases import hidden_family, scanned_constant

STAY = [[[1.0], [1.0]]]


def kl(p, q):
    return special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q)


def through_cones(structure):
    """The same set, which the cone programmes must solve."""
    return structure & do.Convex(lambda *_: [])


def assert_certified(k):
    certificate = k.certificate()
    assert do.verify(certificate)
    assert certificate.lower == pytest.approx(k.lower, rel=1e-6)


@pytest.mark.parametrize(("seed", "size", "model"), [(0, 1, None), (1, 3, None), (2, 5, do.Gaussian(0.5))])
def test_it_agrees_with_the_cone_programmes(seed, size, model):
    family = hidden_family(seed, size, reward_model=model)
    k = do.regret_constant(family.mdp, family.structure)
    assert k.kind == "exact"
    assert k.value == pytest.approx(do.regret_constant(family.mdp, through_cones(family.structure)).value, rel=3e-4)
    assert_certified(k)


def test_a_mixture_has_one_constant_however_it_is_written():
    family = hidden_family(1, 3)
    mdp = family.mdp
    kernels = np.concatenate([[mdp.transitions], mdp.transitions + family.of_transitions])
    weights = do.Parametric(lambda theta: (np.tensordot(theta, kernels, 1), mdp.rewards), [1, 0, 0, 0])
    mixture = do.LinearMixture(kernels) & do.KnownRewards()
    values = [do.regret_constant(mdp, each).value for each in (weights, mixture, through_cones(mixture))]
    assert values[0] > 0
    assert values[1:] == pytest.approx([values[0]] * 2, rel=3e-4)


@pytest.mark.many_cases
@pytest.mark.parametrize(("seed", "size", "n_rays", "rel"), [(0, 1, 2, 2e-4), (4, 1, 2, 2e-4), (1, 2, 48, 2e-2)])
def test_with_away_states_it_agrees_with_a_scan_of_theta(seed, size, n_rays, rel):
    family = hidden_family(seed, size, travels=True)
    k = do.regret_constant(family.mdp, family.structure)
    scanned = scanned_constant(family, n_rays)
    assert k.kind == "exact"
    assert 0 < scanned <= k.upper * (1 + 1e-6)
    assert k.value == pytest.approx(scanned, rel=rel)
    assert_certified(k)


@pytest.mark.parametrize("travels", [False, True])
def test_the_verifier_refutes_smaller_rates_and_a_false_theta(travels):
    family = hidden_family(1, 2, travels)
    certificate = do.regret_constant(family.mdp, family.structure).certificate()
    assert not do.verify(replace(certificate, rates=0.999 * certificate.rates))
    moved = tuple(replace(each, theta=1.01 * each.theta) for each in certificate.witnesses)
    assert "outside the structure" in str(do.verify(replace(certificate, witnesses=moved)))


def test_a_witness_shows_its_theta():
    k = do.regret_constant(do.MDP(STAY, [[0.9, 0.5]]), do.Parametric(lambda t: (STAY, [[0.9, t[0] / 10]]), [5]))
    assert k.value == pytest.approx(0.4 / kl(0.5, 0.9), rel=1e-4)
    assert k.witnesses[0].theta == pytest.approx([9], rel=1e-4)
    assert k.confusing_model(0, 1).rewards == pytest.approx(np.array([[0.9, 0.9]]), rel=1e-6)


@pytest.mark.parametrize(("top", "is_zero"), [(0.8, True), (0.9, True), (0.9 + 1e-8, False)])
def test_k_is_zero_exactly_when_the_bounds_leave_no_room(top, is_zero):
    structure = do.Parametric(lambda t: (STAY, [[0.9, t[0]]]), [0.5], bounds=(0, top))
    k = do.regret_constant(do.MDP(STAY, [[0.9, 0.5]]), structure)
    assert k.kind == "exact"
    assert k.upper == pytest.approx(0 if is_zero else 0.4 / kl(0.5, 0.9), rel=1e-4, abs=0)
    assert any("identifies θ" in note for note in k.notes) == is_zero


@pytest.mark.parametrize("travels", [False, True])
@pytest.mark.parametrize(("of_rewards", "of_theta"), [(1e-12, 1e12), (1e12, 1e-12)])
def test_units_do_not_matter(of_rewards, of_theta, travels):
    family = hidden_family(1, 2, travels)
    units = np.array([of_theta, 1])

    def build(theta):
        transitions, rewards = family(theta / units - 1)
        return transitions, of_rewards * rewards

    mdp = do.MDP(*build(units), reward_model=do.Bernoulli(0, of_rewards))
    expected = of_rewards * do.regret_constant(family.mdp, family.structure, tol=1e-2).value
    assert do.regret_constant(mdp, do.Parametric(build, units), tol=1e-2).value == pytest.approx(expected, 1e-2, 0)


def test_a_linear_bandit_matches_its_design_problem():
    """Lattimore and Szepesvári's counterexample to optimism, at a finite ε."""
    features = np.array([[1, 0], [0, 1], [0.9, 0.2]])
    mdp = do.MDP([[[1.0]] * 3], [features[:, 0]], reward_model=do.Gaussian(1))
    # The second coordinate must be told from 0.1 / 0.2, where the third arm ties, by the cheaper of two arms.
    costs = [2 * gap / (0.5 * seen) ** 2 for gap, seen in ((1, 1), (0.1, 0.2))]
    assert do.regret_constant(mdp, do.LinearRewards(features)).value == pytest.approx(min(costs), rel=1e-4)


def test_poisson_rewards_need_no_cone():
    mdp = do.MDP(STAY, [[3.0, 1.0]], reward_model=do.Poisson())
    k = do.regret_constant(mdp, do.Parametric(lambda t: (STAY, [[3.0, t[0]]]), [1]))
    assert k.value == pytest.approx(2 / (np.log(1 / 3) + 2), rel=1e-4)


def test_a_queue_is_identified_whatever_its_size():
    structure = do.generators.admission_control_structures(1000)["parametric"]
    k = do.regret_constant(do.generators.admission_control(1000), pickle.loads(pickle.dumps(structure)))
    assert (k.lower, k.upper, k.kind) == (0, 0, "exact")
    assert "optimal play identifies θ" in k.notes[0]
    assert do.verify(k.certificate())


def test_it_says_when_only_rare_states_identify_theta():
    structure = do.generators.service_rate_control_structures(100, cost=5)["parametric"]
    k = do.regret_constant(do.generators.service_rate_control(100, cost=5), structure)
    assert k.upper == 0
    assert "shows only at states" in k.notes[-1]


def test_it_warns_when_theta_is_barely_identified():
    def build(theta):
        return STAY, [[0.9 + 1e-8 * theta[0], 0.5 + theta[0]]]

    with pytest.warns(do.DelOptWarning, match="only barely identifies"):
        assert do.regret_constant(do.MDP(*build([0])), do.Parametric(build, [0])).upper == 0


def coins(theta, shows_first=True):
    """The second arm pays if both of two coins land heads, and may show the first."""
    first, second = theta
    chances = [0.6, 0.4, first * second, first * (1 - second), 1 - first]
    seen = ["", "", "heads", "heads", "tails"] if shows_first else None
    columns = ([0] * 5, [0, 0, 1, 1, 1], [0] * 5, chances, [1, 0, 1, 0, 0])
    return do.MDP.from_outcomes(*columns, n_states=1, n_actions=2, reward_model=do.Joint(), observations=seen)


@pytest.mark.parametrize(("shows_first", "divergence"), [(True, kl(0.5, 0.75)), (False, kl(0.4, 0.6))])
def test_what_the_learner_sees_sets_the_divergence(shows_first, divergence):
    structure = do.Parametric(lambda theta: coins([theta[0], 0.8], shows_first), [0.5], bounds=(0, 1))
    k = do.regret_constant(coins([0.5, 0.8], shows_first), structure)
    assert k.value == pytest.approx(0.2 / divergence, rel=1e-4)
    assert k.witnesses[0].to_mdp(k.mdp).rewards[0, 1] == pytest.approx(0.6, rel=1e-4)
    assert_certified(k)
    blind = tuple(replace(each, theta=None) for each in k.witnesses)
    assert not do.verify(replace(k.certificate(), witnesses=blind))


def test_a_product_is_refused_as_not_affine_and_then_searched():
    with pytest.raises(do.StructureError, match=r"not affine.*at θ = .*action 1"):
        do.regret_constant(coins([0.5, 0.8]), do.Parametric(coins, [0.5, 0.8], bounds=(0, 1)))

    k = do.regret_constant(coins([0.5, 0.8]), do.Parametric(coins, [0.5, 0.8], [(0, 1), (0, 0.82)], affine=False))
    least = kl(0.5, 0.6 / 0.82) + 0.5 * kl(0.8, 0.82)
    assert k.lower == pytest.approx(0.2 / least, rel=1e-4)
    assert k.upper == pytest.approx(0.2 / kl(0.4, 0.6))
    assert k.kind == "partial bound"
    assert_certified(k)


@pytest.mark.parametrize("travels", [False, True])
def test_the_search_finds_an_affine_family_in_curved_coordinates(travels):
    family = hidden_family(1, 2, travels)
    curved = do.Parametric(lambda theta: family(np.sinh(theta)), [0, 0], affine=False)
    k = do.regret_constant(family.mdp, curved, tol=1e-2)
    exact = do.regret_constant(family.mdp, family.structure, tol=1e-3)
    assert 0.98 * exact.lower <= k.lower <= exact.upper <= k.upper


def test_the_search_finds_a_far_theta_that_optimal_play_cannot_tell():
    def build(theta):
        return STAY, [[0.5 + theta[0] ** 2, 0.5 - theta[0]]]

    k = do.regret_constant(do.MDP(*build([0.3])), do.Parametric(build, [0.3], affine=False))
    assert k.lower == pytest.approx(0.39 / kl(0.2, 0.8))
    assert k.witnesses[0].theta == pytest.approx([-0.3])


def test_spans_that_optimal_play_pins_down_are_as_good_as_known():
    random = np.random.default_rng(0)
    kernels = random.dirichlet(np.ones(5), (3, 5, 2))
    features = random.uniform(0.1, 0.4, (5, 2, 2))
    mdp = do.MDP(np.tensordot([0.2, 0.3, 0.5], kernels, 1), features.sum(axis=2))
    for span in (do.LinearMixture(kernels), do.LinearRewards(features)):
        k = do.regret_constant(mdp, span)
        known = do.KnownTransitions() if isinstance(span, do.LinearMixture) else do.KnownRewards()
        assert k.value == pytest.approx(do.regret_constant(mdp, known).value)
        assert len(k.cuts) == len(k.row_duals)
        assert_certified(k)
    assert do.regret_constant(mdp, do.LinearMixture(kernels) & do.LinearRewards(features)).upper == 0


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((lambda t: (STAY, [[0.9, t[0] ** 2]]), [0.5**0.5]), do.StructureError, "not affine"),
        ((lambda t: (STAY, [[0.8, t[0]]]), [0.5]), do.StructureError, "not in Parametric"),
        ((lambda t: (STAY, [[0.9, t[0]]]), [0.7], (0.6, 1)), do.StructureError, "outside `bounds`"),
        ((lambda t: (STAY, [[0.9, t[1]]]), [0.5]), do.StructureError, "build fails.*IndexError"),
        ((lambda t: STAY, [0.5]), do.StructureError, "must return"),
        ((lambda t: (sparse.eye_array(2), [[0.9], [0.5]]), [0.5]), do.StructureError, "2 states"),
        ((len, [0.5], (1, 0)), do.InputError, "low at most high"),
        ((len, [np.nan]), do.InputError, "theta"),
        ((0.5, len), do.InputError, "function"),
    ],
)
def test_bad_input_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        do.regret_constant(do.MDP(STAY, [[0.9, 0.5]]), do.Parametric(*arguments))
