from dataclasses import replace

import cvxpy as cp
import mpmath as mp
import numpy as np
import pytest
from scipy import special, stats

import del_opt as do
from benchmarks import brute_force
from benchmarks.communicating import STRUCTURES
from del_opt.divergences.k_inf import k_inf
from del_opt.divergences.laws import Laws
from tests.commands import run
from tests.reference_cases import case, lipschitz
from tests.travelling_cases import certain


def counts(name, times=6.0):
    return do.MDP(case(name).transitions, times * case(name).rewards, reward_model=do.Poisson())


def arms(means):
    return do.generators.bandit(means, reward_model=do.Poisson())


def test_the_divergence_is_that_of_the_two_laws():
    values = np.arange(100)
    expected = stats.entropy(stats.poisson.pmf(values, 2.5), stats.poisson.pmf(values, 7.0))
    assert do.Poisson().divergence(np.array(2.5), np.array(7.0)) == pytest.approx(expected)


@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e12])
@pytest.mark.parametrize("means", [[3.0, 1.0, 0.0], [3.0, 2.99, 2.9], [3.0, 3.0 - 1e-5, 1e-30]])
def test_a_bandit_has_the_constant_of_lai_and_robbins(means, scale):
    means = scale * np.array(means)
    with mp.workdps(60):
        best, *others = map(mp.mpf, means)
        expected = sum((best - mean) / (best - mean + (mean and mean * mp.log(mean / best))) for mean in others)
    k = do.regret_constant(arms(means))
    assert k.lower <= expected <= k.upper <= k.lower * (1 + 1e-8)
    assert do.verify(k.certificate())


def k_inf_by_cvxpy(mdp, solved, pair, target, freedom):
    row, mean = mdp.dense_kernel()[pair], mdp.rewards.flat[pair]
    law, new_mean = cp.Variable(len(row), nonneg=True), cp.Variable(nonneg=True)
    cost = cp.sum(cp.rel_entr(row[row > 0], law[row > 0])) + cp.kl_div(mean, new_mean)
    rows = [cp.sum(law) == 1, new_mean + law @ solved.bias >= target]
    rows += [law == row] * (not freedom.transitions) + [cp.sum(law[row > 0]) == 1] * (not freedom.support)
    return cp.Problem(cp.Minimize(cost), rows).solve(cp.CLARABEL)


@pytest.mark.many_cases
@pytest.mark.parametrize("structure", [do.Unstructured(), do.KnownTransitions(), do.KnownSupport()], ids=repr)
@pytest.mark.parametrize("times", [0.5, 6.0])
@pytest.mark.parametrize("name", ["smooth_4x3", "river_swim_6", "periodic_ring", "two_cluster_4"])
def test_closed_forms_agree_with_cone_programmes(name, times, structure):
    mdp = counts(name, times)
    k = do.regret_constant(mdp, structure)
    solved = k.plan
    for pair in np.flatnonzero(solved.suboptimal):
        state, action = divmod(int(pair), mdp.n_actions)
        target = solved.gain + solved.bias[state]
        expected = k_inf_by_cvxpy(mdp, solved, pair, target, structure.freedom)
        assert 1 / k.rates.flat[pair] == pytest.approx(expected, rel=1e-4)
        other = k.confusing_model(state, action)
        assert other.rewards.flat[pair] + other.dense_kernel()[pair] @ solved.bias == pytest.approx(target)
    certificate = k.certificate()
    assert certificate.lower == pytest.approx(k.value, rel=1e-7)
    assert do.verify(certificate)


class ByDivergenceAlone(do.Poisson):
    tilt_form = None


@pytest.mark.parametrize("times", [1e-9, 1.0, 1e9])
@pytest.mark.parametrize("structure", [do.Unstructured(), do.KnownSupport()], ids=repr)
def test_the_tilt_agrees_with_sharing_the_lift_between_reward_and_row(structure, times):
    random = np.random.default_rng(0)
    means = times * random.choice([0, 1e-30, 1e-9, 0.3, 1], (5, 4))
    mdp = do.generators.random_mdp(5, 4, successors=2, seed=0).replace(rewards=means, reward_model=do.Poisson())
    laws = Laws.of(mdp, structure.freedom)
    query = (times * random.normal(size=5), np.arange(20).repeat(10), times * 10 ** random.uniform(-5, 4, 200))
    ours = k_inf(laws, *query)
    theirs = k_inf(laws._replace(reward_model=ByDivergenceAlone()), *query)
    assert ours.cost == pytest.approx(theirs.cost, rel=1e-8, abs=0)
    assert ours.multiplier == pytest.approx(theirs.multiplier, rel=1e-5, abs=0)
    assert ours.reward_lift / query[2] == pytest.approx(theirs.reward_lift / query[2], abs=1e-6)


def two_loops(means):
    """Home pays 3 for staying. One loop from it has two pairs and the other three, with these means."""
    first, second, third, fourth, fifth = means
    rewards = [[3, first, third], [second, 0, 0], [fourth, 0, 0], [fifth, 0, 0]]
    mdp = certain([[0, 1, 2], [0, 0, 0], [3, 3, 3], [0, 0, 0]], rewards, do.Poisson())
    return mdp.replace(available=np.array([[True] * 3] + [[True, False, False]] * 3))


@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e12])
@pytest.mark.parametrize("means", [[1, 2, 0.5, 4, 2], [0, 2, 0, 0, 1], [0, 0, 1e-9, 0, 0], [2.9, 3, 0, 8.9, 0]])
def test_disjoint_known_cycles_have_a_closed_form(means, scale):
    """The pairs of a cycle are seen equally often, so together they are one count."""
    totals = np.array([sum(means[:2]), sum(means[2:])])
    targets = np.array([6, 9])
    expected = ((targets - totals) / special.kl_div(totals, targets)).sum()
    mdp = two_loops(means)
    k = do.regret_constant(mdp.replace(rewards=scale * mdp.rewards), do.KnownTransitions())
    assert k.kind == "exact"
    assert k.lower * (1 - 1e-9) <= expected <= k.upper * (1 + 1e-9)
    assert do.verify(k.certificate())


@pytest.mark.slow
@pytest.mark.parametrize("knows", ["unstructured", "known_transitions", "known_support"])
@pytest.mark.parametrize(("seed", "times"), [(1, 1), (3, 20), (5, 0.1), (8, 5), (9, 5)])
def test_travel_agrees_with_the_brute_force(seed, times, knows):
    transitions, rewards = brute_force.small_mdp(seed)
    lower, upper = brute_force.tight_constant(transitions, times * rewards, knows, counts=True)
    k = do.regret_constant(do.MDP(transitions, times * rewards, reward_model=do.Poisson()), STRUCTURES[knows])
    assert k.kind == "exact"
    assert lower * (1 - 1e-6) <= k.upper
    assert k.lower <= upper * (1 + 1e-3) <= lower * 1.01


def stationary(means):
    mdp = do.generators.random_mdp(2, 2, seed=1).replace(rewards=means, reward_model=do.Poisson())
    return do.Episodic(mdp, horizon=2, start=0, stationary=True)


TRAVELS = {
    "boxes": (certain([[0, 1], [0, 0]], [[3, 1], [2, 0.5]], do.Poisson()),),
    "boxes with means of 0": (certain([[0, 1], [0, 0]], [[0.3, 0], [0.2, 0]], do.Poisson()),),
    "cycles": (two_loops([0, 2, 0, 0, 0]), do.KnownTransitions()),
    "shares": (stationary([[3, 1], [0.5, 2]]),),
    "shares with means of 0": (stationary([[0.3, 0], [0, 0.2]]),),
}


@pytest.mark.parametrize("name", TRAVELS)
def test_the_bracket_closes_and_rates_just_below_it_are_refused(name):
    k = do.regret_constant(*TRAVELS[name])
    certificate = k.certificate()
    assert k.kind == "exact"
    assert do.verify(certificate)
    cheaper = {"upper": 0.999 * certificate.upper, "rates": 0.999 * certificate.rates}
    assert not do.verify(replace(certificate, lower=0.0, witnesses=(), **cheaper))


def test_a_stationary_horizon_has_the_gradient_of_its_differences():
    means = np.array([[3, 1], [0.5, 2]])
    direction = np.array([[1, -2], [0.5, 1.5]])
    above, below = (do.regret_constant(stationary(means + step * direction), tol=1e-6) for step in (1e-3, -1e-3))
    slope = (do.gradient(stationary(means)).rewards * direction).sum()
    assert slope == pytest.approx((above.lower - below.lower) / 2e-3, rel=1e-2)


def test_known_rewards_do_not_depend_on_the_model():
    mdp = counts("smooth_4x3")
    values = [
        do.regret_constant(each, do.KnownRewards()).value for each in (mdp, mdp.replace(reward_model=do.Gaussian()))
    ]
    assert values[0] == pytest.approx(values[1])


def test_the_envelope_tied_pairs_and_candidates():
    def kl(old, new):
        return old * np.log(old / new) - old + new

    # Lifting the second arm to 5 drags the third to 4.5, and the other way round.
    mdp, near = arms([5.0, 2.0, 2.2]), do.Lipschitz([0], [0, 10, 10.5], L=1)
    weights = np.array([[kl(2, 5), kl(2.2, 4.5)], [kl(2, 4.5), kl(2.2, 5)]])
    assert do.linear_programme(mdp, near, "envelope").weights.toarray() == pytest.approx(weights)
    assert do.regret_constant(arms([5.0, 2.0, 2.0]), do.Tied([[0, 1, 1]])).value == pytest.approx(3 / kl(2, 5))
    k = do.regret_constant(mdp, do.Candidates([mdp, arms([5.0, 8.0, 2.2]), arms([5.0, 2.0, 4.0])]))
    assert k.value == pytest.approx(3 / kl(2, 8))
    assert do.verify(k.certificate())


@pytest.mark.parametrize("name", ["smooth_4x3", "river_swim_6", "periodic_ring"])
def test_the_gradient_agrees_with_differences(name):
    mdp = counts(name)
    mdp = mdp.replace(rewards=mdp.rewards + np.random.default_rng(0).uniform(0.01, 0.02, mdp.rewards.shape))
    direction = np.random.default_rng(1).normal(size=mdp.rewards.shape)
    above, below = (do.regret_constant(mdp.replace(rewards=mdp.rewards + step * direction)) for step in (1e-6, -1e-6))
    slope = (do.gradient(mdp).rewards * direction).sum()
    assert slope == pytest.approx((above.value - below.value) / 2e-6, rel=1e-5)


@pytest.mark.parametrize("suffix", ["json", "npz", "csv"])
def test_files_and_commands_know_it(tmp_path, suffix, capsys):
    mdp, path = counts("river_swim_6"), tmp_path / f"model.{suffix}"
    do.save(mdp, path)
    assert do.load(path) == mdp
    do.save(case("bandit_3"), path)
    assert run("bound", path, "--rewards", "poisson") == 0
    assert "rewards Poisson" in capsys.readouterr().out


MDP = counts("two_cluster_4", 1.0)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda: do.regret_constant(MDP, lipschitz("two_cluster_4")), "Lipschitz .* Poisson .* 'envelope'"),
        (lambda: do.regret_constant(MDP, do.Unimodal()), r"Unimodal .* Poisson .* Unstructured\(\)"),
        (lambda: do.regret_constant(MDP, method="pinsker"), "bounded rewards; for Poisson"),
        (lambda: do.paper_bounds(MDP), "bounded rewards; for Poisson"),
        (lambda: do.cone_model(MDP), "cone_model .* Poisson"),
        (lambda: do.nearest_model_programme(MDP, None, 0, 0), "nearest_model_programme .* Poisson"),
        (lambda: do.DEL(4, 2, reward_model=do.Poisson()), "The agent .* Poisson"),
        (lambda: do.simulate(MDP, do.DEL(4, 2), 10), "Simulation .* Poisson"),
        (lambda: do.to_gymnasium(MDP), "Simulation .* Poisson"),
    ],
)
def test_what_needs_more_than_its_divergence_is_refused(call, named):
    with pytest.raises(do.MethodError, match=named):
        call()


def test_an_envelopes_certificate_needs_no_cone_programme():
    assert do.verify(do.regret_constant(MDP, lipschitz("two_cluster_4"), "envelope").certificate())


def test_a_negative_mean_is_refused():
    with pytest.raises(do.InputError, match="cannot be negative"):
        arms([1.0, -0.5])
