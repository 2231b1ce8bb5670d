"""T* against published values, closed forms, second formulations and a brute force."""

import pickle
from itertools import product

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import rel_entr

import del_opt as do
from del_opt.constants.samples import rate_model, search
from del_opt.generators import bandit, random_mdp, river_swim
from tests.identification import (
    EXPECTED,
    advantages,
    case,
    dense,
    divergences,
    least_information,
    mixed,
    proved,
    queue,
    value_of_witnesses,
    values,
)

ARMS = np.array([0.2, 0.35, 0.5, 0.6, 0.52, 0.4])


def kl(p, q):
    return rel_entr(p, q) + rel_entr(1 - p, 1 - q)


def holds(t, value, tol=1e-5):
    return t.lower * (1 - tol) <= value <= t.upper * (1 + tol)


@pytest.mark.parametrize(
    ("means", "value", "weights"),
    [
        ([0.5, 0.45, 0.43, 0.4], 989.79, [0.417, 0.390, 0.136, 0.057]),
        ([0.3, 0.21, 0.2, 0.19, 0.18], 326.64, [0.336, 0.251, 0.177, 0.132, 0.104]),
    ],
)
def test_the_table_of_garivier_and_kaufmann(means, value, weights):
    t = proved(bandit(means))
    assert (round(t.lower, 2), round(t.upper, 2), t.weights[0].round(3).tolist()) == (value, value, weights)
    assert (t.kind, t.status) == ("exact", "solved")
    assert t.least_samples(0.1) == pytest.approx(value * kl(0.1, 0.9), rel=1e-5)


@pytest.mark.parametrize(
    ("gap", "sigma", "shift"), [(0.5, 1, 0), (1e-7, 1, 0), (1, 1e-7, 0), (1e-13, 1e-12, 0), (1, 3, 1e6)]
)
def test_two_normal_arms(gap, sigma, shift):
    t = proved(bandit([shift + gap, shift], reward_model=do.Gaussian(sigma)))
    assert t.status == "solved"
    assert holds(t, 8 * sigma**2 / gap**2, 1e-9)


@pytest.mark.parametrize(
    ("model", "means"),
    [(do.Bernoulli(), (1, 0)), (do.Bernoulli(), (0.9, 0.2)), (do.Poisson(), (3, 2)), (do.Poisson(), (2, 0))],
)
def test_two_arms_need_the_inverse_of_their_chernoff_information(model, means):
    divergence = kl if model.bounded else lambda p, q: rel_entr(p, q) - p + q
    found = minimize_scalar(
        lambda mean: max(divergence(means[0], mean), divergence(means[1], mean)),
        bounds=means[::-1],
        options={"xatol": 1e-10},
    )
    assert holds(proved(bandit(means, reward_model=model)), 1 / found.fun, 1e-6)


def test_sure_rewards_in_a_range():
    """The best arm hides a chance of 0, and the other a chance of 1, until both have the same mean."""
    found = minimize_scalar(
        lambda mean: max(np.log(0.5 / mean), np.log(0.7 / (1 - mean))), bounds=(0.3, 0.5), options={"xatol": 1e-10}
    )
    assert holds(proved(bandit([0.5, 0.3], reward_model=do.Joint())), 1 / found.fun, 1e-6)


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize(
    ("sampling", "key"), [("generative", "known_transitions"), ("online", "known_transitions_online")]
)
def test_known_transitions(name, sampling, key):
    mdp = case(name).replace(reward_model=do.Gaussian(0.5))
    t = proved(mdp, do.KnownTransitions(), discount=EXPECTED[name]["discount"], sampling=sampling)
    assert t.status == "solved"
    assert holds(t, EXPECTED[name][key])
    assert t.values == pytest.approx(values(*dense(mdp), t.policy, t.discount))
    unfinished = t.lower * kl(0.01, 0.99) - t.least_samples(0.01)
    assert unfinished > 0.01 if sampling == "online" else unfinished == pytest.approx(0, abs=1e-9)


@pytest.mark.many_cases
@pytest.mark.parametrize("name", ["random_3x2", "random_2x2", "random_4x3"])
def test_unknown_transitions(name):
    t = proved(case(name), discount=EXPECTED[name]["discount"])
    assert t.status == "solved"
    assert EXPECTED[name]["unstructured_at_least"] <= t.upper <= 1.001 * EXPECTED[name]["unstructured_at_least"]
    assert value_of_witnesses(t) == pytest.approx(t.lower, rel=1e-6)


@pytest.mark.many_cases
@pytest.mark.parametrize(
    ("mdp", "discount", "sampling"),
    [
        (river_swim(2), 0.9, "online"),
        (random_mdp(3, 2, successors=2, seed=4), 0.95, "generative"),
        (river_swim(3), 0.8, "generative"),
    ],
)
def test_a_brute_force_finds_no_hole_and_no_slack(mdp, discount, sampling):
    t = proved(mdp, discount=discount, sampling=sampling, tol=1e-3)
    assert t.status == "solved"
    assert 1 - 1e-6 <= least_information(t) <= 1.005
    assert value_of_witnesses(t) == pytest.approx(t.lower, rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_units_change_nothing(unit):
    mdp = case("random_3x2")
    t = proved(mdp.replace(rewards=unit * mdp.rewards, reward_model=do.Bernoulli(0, unit)), discount=0.9, tol=1e-3)
    assert t.status == "solved"
    assert holds(t, 140.088, 1e-4)


def test_an_action_with_a_huge_penalty_or_none_at_all_costs_nothing():
    assert holds(proved(bandit([1, 0.5, -1e9], reward_model=do.Gaussian(1))), 32)
    t = proved(bandit([1, 0.9, 0.5], reward_model=do.Gaussian(1)).replace(available=[[True, False, True]]))
    assert holds(t, 32)
    assert t.weights[0] == pytest.approx([0.5, 0, 0.5], abs=1e-3)


def test_with_no_discount_the_states_are_separate_bandits():
    mdp = case("random_3x2")
    assert holds(proved(mdp, discount=0), sum(do.sample_complexity(bandit(arms)).value for arms in mdp.rewards))


@pytest.mark.slow
def test_a_linear_bandit_is_an_optimal_design():
    features = np.array([[1, 0], [0, 1], [np.cos(0.1), np.sin(0.1)], [0.5, -0.5]])
    means = features @ [2, 0]
    rates = cp.Variable(4, nonneg=True)
    design = features.T @ cp.diag(rates) @ features
    rows = [cp.matrix_frac((features[0] - features[arm]) / (means[0] - means[arm]), design) <= 0.5 for arm in (1, 2, 3)]
    t = proved(bandit(means, reward_model=do.Gaussian(1)), do.LinearRewards(features[None]))
    assert t.status == "solved"
    assert holds(t, cp.Problem(cp.Minimize(cp.sum(rates)), rows).solve(cp.CLARABEL))


@pytest.mark.slow
def test_a_unimodal_bandit_has_only_the_best_arms_neighbours_to_rule_out():
    t = proved(bandit(ARMS), do.Unimodal())
    assert t.status == "solved"
    assert holds(t, do.sample_complexity(bandit(ARMS[2:5])).value)


@pytest.mark.many_cases
@pytest.mark.parametrize(
    ("structure", "rows"),
    [
        (do.Lipschitz([0], range(6), L=0.16), lambda means: [cp.abs(cp.diff(means)) <= 0.16]),
        (None, lambda means: [cp.sum(means) == ARMS.sum(), cp.norm(means - ARMS) <= 0.12]),
    ],
)
def test_a_convex_bandit_against_cvxpy(structure, rows):
    t = proved(bandit(ARMS), structure or do.Convex(lambda P, R: rows(R)))
    means = cp.Variable(6)
    information = t.rates[0] @ (cp.rel_entr(ARMS, means) + cp.rel_entr(1 - ARMS, 1 - means))
    problems = [cp.Problem(cp.Minimize(information), [*rows(means), means[arm] >= means[3]]) for arm in (0, 1, 2, 4, 5)]
    assert min(each.solve(cp.CLARABEL) for each in problems) == pytest.approx(1, abs=2e-4)
    assert value_of_witnesses(t) == pytest.approx(t.upper, rel=2e-4)
    assert t.upper < 0.99 * do.sample_complexity(bandit(ARMS)).lower


def test_tied_arms_share_their_samples():
    assert holds(proved(bandit([0.6, 0.5, 0.5]), do.Tied([[0, 1, 1]])), do.sample_complexity(bandit([0.6, 0.5])).value)


def test_a_finite_structure():
    true, swapped, harmless = (bandit(each) for each in ([0.6, 0.5], [0.4, 0.55], [0.9, 0.5]))
    assert holds(proved(true, do.Candidates([true, swapped, harmless])), 1 / kl(0.6, 0.4))


def test_online_rates_may_be_two_loops_that_no_trip_links():
    """Each loop of two states must be gone round, and the trips between them cost nothing in the limit."""
    rows = np.eye(4)[[[1, 2], [0, 2], [3, 0], [2, 0]]]

    def walk(first, second):
        return do.MDP(rows, [[first, 0.1], [0.8, 0.1], [second, 0.1], [0.7, 0.1]])

    listed = do.Candidates([walk(0.9, 0.9), walk(0.01, 0.9), walk(0.9, 0.01)])
    t = proved(walk(0.9, 0.9), listed, discount=0.9, sampling="online")
    assert t.upper == pytest.approx(4 / kl(0.9, 0.01))


@pytest.mark.many_cases
@pytest.mark.parametrize("unit", [1, 1e-6])
def test_an_affine_family_against_a_grid_of_its_members(unit):
    mdp, family = mixed(unit)
    t = proved(mdp, family, discount=0.9, tol=1e-3)
    assert t.status == "solved"
    assert value_of_witnesses(t) == pytest.approx(t.lower, rel=1e-6)

    def information(theta):
        rows, means = family.build(unit * np.array(theta))
        is_member = rows.min() > 0 and 0 < means.min() <= means.max() < 1
        is_confusing = is_member and advantages(rows, means, t.policy, 0.9).max() > 1e-9
        return (t.rates * divergences(mdp, rows, means)).sum() if is_confusing else np.inf

    best = np.zeros(2)
    for width in (0.4, 0.04, 0.004):
        best = min(best + np.array(list(product(np.linspace(-width, width, 31), repeat=2))), key=information)
    assert 1 <= information(best) < 1.02


@pytest.mark.slow
def test_a_queue_with_unknown_rates_closes():
    t = proved(*queue(14), discount=0.95, sampling="online")
    assert t.status == "solved"
    assert t.upper < do.sample_complexity(t.mdp, do.KnownSupport(), discount=0.95, tol=1).lower / 10


@pytest.mark.slow
def test_a_family_of_counts_that_is_no_structure():
    arms = bandit([3, 2], reward_model=do.Poisson())
    t = proved(arms, do.LinearRewards(np.eye(2)[None]))
    assert t.status == "solved"
    assert holds(t, do.sample_complexity(arms).value)


@pytest.mark.slow
def test_a_family_of_joint_laws_that_is_a_bernoulli_bandit():
    def build(theta):
        chances = [1 - theta[0], theta[0], 1 - theta[1], theta[1]]
        return do.MDP.from_outcomes(
            [0] * 4, [0, 0, 1, 1], [0] * 4, chances, [0, 1, 0, 1], n_states=1, n_actions=2, reward_model=do.Joint()
        )

    t = proved(build([0.6, 0.4]), do.Parametric(build, [0.6, 0.4], bounds=(0, 1)))
    assert t.status == "solved"
    assert holds(t, 1 / kl(0.6, 0.5))


def test_a_curved_family_gets_its_lower_end_in_theta():
    def build(theta):
        return [[[1.0], [1.0]]], [[0.5 + theta[0] ** 3, 0.5 - 2 * theta[0] ** 3]]

    t = proved(do.MDP(*build([0.4])), do.Parametric(build, [0.4], bounds=(-0.6, 0.6), affine=False))
    assert t.lower == pytest.approx(1 / kl(0.5 - 2 * 0.4**3, 0.5), rel=2e-3)
    assert t.lower <= 1 / kl(0.5 - 2 * 0.4**3, 0.5) < t.upper < np.inf


@pytest.mark.slow
def test_one_factor_with_no_shared_row_is_no_structure():
    t = proved(case("random_3x2"), do.Factored([3], np.arange(6).reshape(3, 2, 1)), discount=0.9, tol=0.02)
    assert t.status == "solved"
    assert holds(t, 140.088, 1e-4)


@pytest.mark.slow
def test_two_factors_give_witnesses_that_are_products():
    random = np.random.default_rng(1)
    factored = do.Factored.from_parents([2, 2], [[0], [0, 1]], n_actions=2)
    laws = random.dirichlet([2, 2], factored.labels.max() + 1)[factored.labels]
    rows = np.einsum("xai,xaj->xaij", laws[:, :, 0], laws[:, :, 1]).reshape(4, 2, 4)
    mdp = do.MDP(rows, random.random((4, 2)))
    t = proved(mdp, factored, discount=0.9)
    assert value_of_witnesses(t) == pytest.approx(t.lower, rel=1e-6)
    plain = do.sample_complexity(mdp, discount=0.9)
    assert do.sample_complexity(mdp, do.KnownTransitions(), discount=0.9).upper < t.lower < plain.lower
    assert t.upper < 1.02 * plain.upper


@pytest.mark.parametrize(
    ("mdp", "structure", "discount"),
    [
        (bandit([0.5]), None, None),
        (bandit(ARMS), do.KnownRewards(), None),
        (bandit(ARMS, reward_model=do.Gaussian(1)), do.Convex(lambda P, R: [R[3] >= R]), None),
        (case("random_3x2"), do.KnownRewards(), 0.3),
        (mixed()[0], mixed()[1] & do.KnownRewards(), 0.9),
    ],
)
def test_no_sample_is_needed_if_nothing_can_beat_the_policy(mdp, structure, discount):
    t = proved(mdp, structure, discount=discount)
    assert (t.lower, t.upper, t.status, t.weights.sum()) == (0, 0, "solved", 0)


@pytest.mark.slow
def test_structures_with_unknown_transitions_close_in_order():
    mdp = case("random_3x2")
    constants = do.least_lipschitz_constants(mdp, range(3), range(2))
    smooth = do.Lipschitz(range(3), range(2), L=constants.L, L_action=constants.L_action)
    linear = do.LinearRewards(np.dstack([mdp.rewards, np.random.default_rng(0).random((3, 2, 2))]))
    for structure in (smooth, linear):
        inner, outer = (
            proved(mdp, each, discount=0.9, tol=2e-3) for each in (structure & do.KnownTransitions(), structure)
        )
        assert (inner.status, outer.status) == ("solved", "solved")
        assert inner.upper < outer.lower <= outer.upper < 139
        assert value_of_witnesses(outer) == pytest.approx(outer.lower, rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("model", [do.Gaussian(0.5), do.Poisson(), do.Joint()])
def test_other_reward_models_close_with_unknown_transitions(model):
    mdp = case("random_3x2").replace(reward_model=model)
    t = proved(mdp, discount=0.9, sampling="online")
    assert t.status == "solved"
    assert t.lower > do.sample_complexity(mdp, discount=0.9).lower


@pytest.mark.slow
def test_a_thousand_pairs_have_a_finite_bracket_at_once(monkeypatch):
    monkeypatch.setattr(search, "DEFAULT_WORK", 1e6)
    t = proved(random_mdp(100, 10), discount=0.9)
    assert (t.kind, t.status, t.value) == ("partial bound", "effort limit", t.lower)
    assert t.upper < 2 * t.lower


@pytest.mark.slow
def test_rates_found_with_no_cone_solver_are_nearly_as_good_a_flow(monkeypatch):
    question = (random_mdp(8, 3, successors=2), do.KnownTransitions())
    exact = do.sample_complexity(*question, discount=0.9, sampling="online")
    monkeypatch.setattr(rate_model, "_MOST_ENTRIES", 0)
    monkeypatch.setattr(search.NearestModels, "most_rounds", 3)
    assert proved(*question, discount=0.9, sampling="online").upper < 1.1 * exact.lower


def test_a_time_limit_of_nothing_still_gives_a_proved_bracket():
    t = proved(river_swim(6), discount=0.9, time_limit=0)
    assert t.status == "time limit"
    assert t.lower <= 74.9 < 76.4 < t.upper < np.inf


def test_a_result_can_be_pickled():
    t = do.sample_complexity(bandit(ARMS))
    assert do.verify(pickle.loads(pickle.dumps(t)).certificate())
