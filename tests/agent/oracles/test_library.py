import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import del_opt as do
from del_opt import generators
from del_opt.agent.estimation.samples import Samples
from del_opt.constants.routes.pinsker import Pinsker
from tests.reference_cases import case, lipschitz


class Spy(do.Oracle):
    def enough(self, estimate):
        self.estimate = estimate
        return super().enough(estimate)


def estimate_at_the_truth(mdp, oracle, **options):
    """The estimate of an agent whose samples have exactly the MDP's frequencies."""
    options |= {"reward_model": mdp.reward_model, "literal": True}
    agent = do.DEL(*mdp.rewards.shape, oracle, "experiment", **options)
    samples = Samples(np.full(mdp.rewards.shape, 10**9), 10**9 * mdp.rewards, 10**9 * mdp.dense_kernel())
    agent._progress.stats = samples.as_statistics()
    agent.act(0)
    return oracle.estimate


def with_rates(estimate, rates):
    rates = np.where(estimate.gaps == 0, 1e12, rates)
    return replace(estimate, attained=rates, paid=np.where(estimate.gaps == 0, rates, 0))


CLUSTERS = generators.two_cluster_structures(8)
FEATURES = np.array([[1, 0, 0.0], [0, 1, 0], [0, 0, 1], [0.2, 0.5, 0.3]])
LINEAR_BANDIT = generators.bandit(FEATURES @ [0.8, 0.3, 0.4])


@pytest.mark.many_cases
@pytest.mark.parametrize(
    ("mdp", "structure", "method", "backend"),
    [
        (case("smooth_4x3"), None, "exact", "highs"),
        (case("smooth_4x3"), None, "exact", "cvxpy"),
        (case("smooth_4x3"), None, "pinsker", "highs"),
        (case("smooth_4x3", reward_model=do.Gaussian(0.5)), None, "exact", "highs"),
        (case("two_cluster_4"), do.KnownRewards(), "exact", "highs"),
        (case("smooth_4x3"), do.KnownTransitions(), "exact", "highs"),
        (case("river_swim_6"), do.KnownSupport(), "exact", "highs"),
        (case("two_cluster_noisy_8"), CLUSTERS["tied"], "exact", "highs"),
        (case("two_cluster_noisy_8"), CLUSTERS["lipschitz"], "envelope", "highs"),
        (case("two_cluster_8"), CLUSTERS["lipschitz"], "envelope", "pyomo"),
        (case("two_cluster_8"), CLUSTERS["lipschitz"], "pinsker", "highs"),
        (case("bandit_lipschitz"), lipschitz("bandit_lipschitz"), "exact", "highs"),
        (case("two_cluster_4"), lipschitz("two_cluster_4"), "exact", "highs"),
        (LINEAR_BANDIT, do.LinearRewards(FEATURES), "exact", "highs"),
        (generators.bandit([0.2, 0.4, 0.7, 0.5]), do.Unimodal(), "exact", "highs"),
    ],
)
def test_at_the_true_mdp_the_oracle_gives_the_regret_constant(mdp, structure, method, backend):
    oracle, constant = Spy(structure, method, backend, known=mdp), do.regret_constant(mdp, structure, method)
    estimate = estimate_at_the_truth(mdp, oracle)
    rates, pairs = oracle.rates(with_rates(estimate, 0)), estimate.gaps > 0
    closed_form = method != "exact" or structure is None or structure.splits
    assert rates[pairs] @ estimate.gaps[pairs] == pytest.approx(constant.value, rel=1e-4 if closed_form else 0.03)
    assert oracle.enough(with_rates(estimate, 1.05 * constant.rates))
    assert not oracle.enough(with_rates(estimate, 0.95 * constant.rates))


def test_tangents_keep_a_large_envelope_feasible_and_near_its_constant():
    mdp, structure = generators.two_cluster(80, noisy=True), generators.two_cluster_structures(80)["lipschitz"]
    oracle, constant = Spy(structure, "envelope"), do.regret_constant(mdp, structure, "envelope")
    estimate = estimate_at_the_truth(mdp, oracle)
    rates = oracle.rates(with_rates(estimate, 0))[estimate.gaps > 0]
    assert (constant.programme.weights @ rates).min() >= 1 - 1e-6
    assert 1 < rates @ constant.programme.costs / constant.value < 1.005


def test_zeta_lowers_the_exact_target_and_can_empty_the_feasible_set():
    mdp, oracle = generators.bandit([0.9, 0.5]), Spy()
    rate = oracle.rates(estimate_at_the_truth(mdp, oracle, zeta=0.1))[0, 1]
    assert 1 / rate == pytest.approx(0.5 * np.log(0.5 / 0.8) + 0.5 * np.log(0.5 / 0.2))
    estimate = estimate_at_the_truth(mdp, oracle, zeta=0.45)
    assert not oracle.enough(estimate)
    assert oracle.rates(estimate) is None


@pytest.mark.many_cases
@pytest.mark.parametrize(
    "structure",
    [
        do.LinearRewards(FEATURES),
        do.Convex(lambda _, R: [R[1] <= 0.5, R[2] <= 0.5, R[3] <= 0.6]),
        do.Candidates([generators.bandit([0.8, 0.9, 0.4, 0.43]), generators.bandit([0.2, 0.3, 0.9, 0]), LINEAR_BANDIT]),
    ],
    ids=lambda structure: structure.name,
)
def test_learns_with_an_exact_oracle(structure):
    """In each structure, the last arm cannot be the best unless another arm looks very different."""
    informed, plain = (do.DEL(1, 4, do.Oracle(each), "experiment", growth=0.5) for each in (structure, None))
    run, plain_run = (do.simulate(LINEAR_BANDIT, agent, 3000) for agent in (informed, plain))
    assert (informed.policy.tolist(), run.oracle_failures) == ([0], 0)
    assert run.visits[-1, 0, 3] < plain_run.visits[-1, 0, 3] / 2
    assert run.pseudo_regret[-1] < plain_run.pseudo_regret[-1]


def test_the_agent_plans_on_the_most_likely_member():
    seen = generators.bandit([0.2, 0.8, 0.6])
    equal = Spy(do.Convex(lambda _, R: [R[0] == R[1]]))
    assert estimate_at_the_truth(seen, equal).model.rewards[0] == pytest.approx([0.5, 0.5, 0.6], abs=1e-4)
    listed = Spy(
        do.Candidates([generators.bandit(means) for means in ([0.2, 0.8, 0], [0.3, 0.6, 0.7], [0.8, 0.8, 0.6])])
    )
    assert estimate_at_the_truth(seen, listed).model.rewards[0] == pytest.approx([0.3, 0.6, 0.7])


@pytest.mark.slow
def test_a_structure_that_rules_out_the_made_up_sample_causes_no_failure():
    oracle = do.Oracle(do.Convex(lambda _, R: [R[2:6] == 0]))
    assert do.simulate(generators.river_swim(4), do.DEL(4, 2, oracle, growth=0.5), 500).oracle_failures == 0


def test_candidates_are_told_apart_by_the_action_that_differs():
    truth, other = generators.bandit([0.5, 0.6, 0.1]), generators.bandit([0.5, 0.4, 0.1])
    tries = np.zeros(2)
    for seed in range(5):
        agents = [do.DEL(1, 3, do.Oracle(each), growth=0.3) for each in (do.Candidates([other, truth]), None)]
        tries += [do.simulate(truth, agent, 5000, seed).visits[-1, 0, 2] for agent in agents]
        assert agents[0].policy.tolist() == [1]
    assert tries[0] < 0.7 * tries[1], tries


def test_known_parts_must_be_given_outside_a_simulation():
    mdp, oracle = generators.bandit([0.5, 0.52]), do.Oracle(do.KnownRewards())
    with pytest.raises(do.InputError, match="known=mdp"):
        do.DEL(1, 2, oracle).act(0)
    assert do.simulate(mdp, do.DEL(1, 2, oracle), 5000).visits[-1, 0, 0] <= 3


def test_methods_that_do_not_apply_are_refused():
    with pytest.raises(do.MethodError):
        do.Oracle(do.Unimodal(), "envelope")
    gaussian = generators.bandit([0.1, 0.2], reward_model=do.Gaussian())
    with pytest.raises(do.MethodError, match="bounded"):
        do.simulate(gaussian, do.DEL(1, 2, do.Oracle(method="pinsker")), 10)


class Broken(do.AllocationOracle):
    def __init__(self, answer):
        self.answer = answer

    def enough(self, estimate):
        return False

    def rates(self, estimate):
        return self.answer()


def refuse(error):
    raise error


@pytest.mark.parametrize("error", [KeyError("rates"), do.SolverError("no luck"), do.InputError("bad")], ids=repr)
@pytest.mark.parametrize("preset", ["practical", "paper"])
def test_an_error_in_a_users_oracle_reaches_the_user(error, preset):
    with pytest.raises(type(error)) as caught:
        do.experiment(generators.two_cluster(4), do.DEL(4, 2, Broken(lambda: refuse(error)), preset), 100, seeds=1)
    assert caught.value is error


class Unchanged(do.Oracle):
    pass


class Delegating(do.Oracle):
    def enough(self, estimate):
        return super().enough(estimate)

    def rates(self, estimate):
        return super().rates(estimate)


@pytest.mark.parametrize("kind", [Unchanged, Delegating])
@pytest.mark.parametrize("structure", [None, do.KnownSupport()], ids=repr)
@pytest.mark.parametrize("seed", [0, 1])
def test_a_subclass_that_changes_no_answer_gives_the_same_run(kind, structure, seed):
    mdp = generators.river_swim(4)
    plain, own = (do.simulate(mdp, do.DEL(4, 2, each(structure)), 1000, seed) for each in (do.Oracle, kind))
    assert np.array_equal(own.visits, plain.visits)
    assert own.oracle_calls == plain.oracle_calls


class AsksForMore(do.Oracle):
    def enough(self, estimate):
        return estimate.samples.counts.min() >= 500


class ZeroedInPlace(do.Oracle):
    def rates(self, estimate):
        rates = super().rates(estimate)
        rates *= 0
        return rates


class NeverEnough(do.Oracle):
    def enough(self, estimate):
        return False

    def rates(self, estimate):
        return np.full(estimate.gaps.shape, np.inf)


def test_a_subclass_that_changes_an_answer_is_obeyed():
    mdp = generators.bandit([0.6, 0.45])

    def run(kind):
        agent = do.DEL(1, 2, kind())
        for _ in range(10):
            for action, reward in ((0, 0.6), (1, 0.45)):
                agent.observe(0, action, reward, 0)
        return do.simulate(mdp, agent, 3000)

    assert run(do.Oracle).phase_steps["exploit"] > 2900
    assert run(AsksForMore).phase_steps["exploit"] == 0
    assert run(NeverEnough).visits[-1].tolist() == [[1500, 1500]]
    # Rates of 0 never become enough, and never lead to the arm that seems worse.
    unexplored = run(ZeroedInPlace)
    assert unexplored.phase_steps["explore"] > 2900
    assert unexplored.visits[-1].min() < 10


def test_so_does_one_in_a_subclass_or_in_a_structure():
    class Typo(do.Oracle):
        def enough(self, estimate):
            return {}["enough"]

    class Moody(do.Structure):
        def region(self, mdp):
            return {}["region"] if mdp.rewards.any() else super().region(mdp)

    for oracle in (Typo(), do.Oracle(Moody())):
        with pytest.raises(KeyError):
            do.simulate(generators.bandit([0.3, 0.7]), do.DEL(1, 2, oracle), 100)


@pytest.mark.parametrize("answer", [np.full((4, 2), np.nan), -np.ones((4, 2)), [1.0], "many"])
def test_what_are_no_rates_are_refused(answer):
    with pytest.raises(do.InputError, match="the rates of Broken must"):
        do.simulate(generators.two_cluster(4), do.DEL(4, 2, Broken(lambda: answer)), 100)


def test_a_failure_of_our_own_solver_is_counted_and_replaced_by_the_unstructured_rates(monkeypatch):
    monkeypatch.setattr(Pinsker, "is_met", lambda *_: refuse(do.SolverError("no luck")))
    monkeypatch.setattr(Pinsker, "rates_for", lambda *_: refuse(do.SolverError("no luck")))
    mdp = generators.two_cluster(4)
    with pytest.warns(do.DelOptWarning, match="solver failed") as caught:
        run = do.simulate(mdp, do.DEL(4, 2, do.Oracle(method="pinsker")), 2000)
    assert len(caught) == 1
    assert run.oracle_calls >= run.oracle_failures > run.oracle_calls / 2
    assert run.pseudo_regret[-1] < 100


def test_the_example_oracle_evens_out_exploration():
    even = runpy.run_path(str(Path(__file__).parents[3] / "models" / "own_oracle.py"))["EvenOracle"]
    mdp = generators.bandit([0.9, 0.7, 0.0])
    plain, own = (do.simulate(mdp, do.DEL(1, 3, oracle, growth=0.5), 3000) for oracle in (do.Oracle(), even(1.0)))
    assert own.visits[-1, 0, 2] > 2 * plain.visits[-1, 0, 2]
