import numpy as np
import pandas as pd
import pytest
from scipy.special import rel_entr

import del_opt as do
from del_opt import generators
from tests.reference_cases import case, lipschitz

ARMS = generators.bandit([0.9, 0.5, 0.2])


def kl(first, second):
    return rel_entr([first, 1 - first], [second, 1 - second]).sum()


def total_divergence(mdp, other, counts):
    of_moves = rel_entr(mdp.dense_kernel(), other.dense_kernel()).sum(axis=1)
    return float(np.ravel(counts) @ (of_moves + mdp.reward_model.divergence(mdp.rewards, other.rewards).ravel()))


def test_in_a_bandit_it_is_the_least_count_times_kl():
    found = do.audit(ARMS, [[1000, 30, 2]])
    assert (found.lower, found.upper) == pytest.approx([2 * kl(0.2, 0.9)] * 2, rel=1e-3)
    assert found.witness.pairs.tolist() == [2]
    assert "action 2" in str(found)
    assert do.audit(ARMS, [[1000, 30, 0]]).upper == 0


def test_a_cycle_shares_the_evidence_among_its_pairs():
    """With normal rewards, lifting a cycle by Δ in all takes Δ² / (2σ² Σ 1 / N), whether or not N is a flow."""
    rows = np.eye(3)[[[0, 1], [2, 2], [0, 0]]]
    available = [[1, 1], [1, 0], [1, 0]]
    mdp = do.MDP(rows, [[0.5, 0.2], [0.4, 0], [0.3, 0]], reward_model=do.Gaussian(0.5), available=available)
    found = do.audit(mdp, [[900, 40], [10, 0], [25, 0]], do.KnownTransitions())
    exact = 0.6**2 / (2 * 0.25 * (1 / 40 + 1 / 10 + 1 / 25))
    assert exact * (1 - 2e-3) <= found.lower <= exact <= found.upper <= exact * (1 + 2e-3)


def twins(theta):
    return [[[1.0], [1.0], [1.0]]], [[0.9, theta[0], 0.4 * theta[0]]]


@pytest.mark.parametrize(
    ("problem", "structure"),
    [
        (case("side_room"), None),
        (ARMS, do.Parametric(twins, [0.5], (0, 1))),
        (ARMS, do.Candidates([ARMS, generators.bandit([0.9, 0.95, 0.1])])),
        (case("bandit_lipschitz"), lipschitz("bandit_lipschitz")),
        pytest.param(generators.corridor(3), do.KnownTransitions(), marks=pytest.mark.slow),
        pytest.param(generators.two_cluster(4), generators.two_cluster_structures(4)["tied"], marks=pytest.mark.slow),
        pytest.param(do.Episodic(generators.river_swim(3), horizon=3, start=0), None, marks=pytest.mark.slow),
    ],
)
def test_the_optimal_rates_give_just_enough_and_the_witness_is_confusing(problem, structure):
    k = do.regret_constant(problem, structure, tol=0.01)
    counts = 7 * np.nan_to_num(k.rates, posinf=1e3)
    found = do.audit(problem, counts, structure, tol=0.01)
    assert 7 * 0.98 <= found.lower <= found.upper <= 7 * 1.03
    other = found.confusing_model
    assert total_divergence(k.mdp, other, counts) == pytest.approx(found.upper, rel=1e-6)
    assert do.plan(other).gain > k.plan.gain


@pytest.mark.parametrize("distance", [1.0, 1e3, 1e6])
@pytest.mark.parametrize("structure", [None, do.KnownTransitions()])
def test_an_untried_pair_gives_no_evidence_however_far_it_must_move(distance, structure):
    """A billionth of a sample of the farthest arm would give more evidence than the ten of the near one."""
    arms = generators.bandit([0, -1, -distance], reward_model=do.Gaussian(1.0))
    found = do.audit(arms, [[100, 10, 0]], structure)
    assert (found.lower, found.upper) == (0, 0)


@pytest.mark.parametrize("slope", [0.4, 1e6])
def test_the_lower_end_does_not_rest_on_an_untried_pair_that_shares_a_parameter(slope):
    """The third arm is never the best, so the second must rise by 1: ten tries give 10 / 2."""

    def build(theta):
        return [[[1.0], [1.0], [1.0]]], [[0, theta[0], -5 - slope * (1 + theta[0])]]

    arms = do.MDP(*build([-1]), reward_model=do.Gaussian(1.0))
    found = do.audit(arms, [[100, 10, 0]], do.Parametric(build, [-1], (-1, 1)))
    assert found.lower <= 5 <= found.upper * (1 + 1e-9)


def test_neighbours_give_evidence_for_an_untried_pair():
    """To lift the third arm to 0, the second must come within 0.2 of it."""
    arms = generators.bandit([0, -1, -1], reward_model=do.Gaussian(1.0))
    found = do.audit(arms, [[100, 10, 0]], do.Lipschitz([0], [0, 5, 5.2]))
    exact = 10 * 0.8**2 / 2
    assert exact * (1 - 2e-3) <= found.lower <= exact <= found.upper <= exact * (1 + 2e-3)


def test_no_confusing_mdp_needs_no_evidence():
    found = do.audit(ARMS, [[5, 0, 0]], do.KnownRewards())
    assert (found.lower, found.upper, found.confusing_model) == (np.inf, np.inf, None)


def test_a_log_a_table_and_a_run_give_the_counts(tmp_path):
    mdp = ARMS.replace(state_labels=["s"], action_labels=["a", "b", "c"])
    log = pd.DataFrame({"state": "s", "action": list("aaabbc"), "reward": 0.0, "next_state": "s"})
    log.to_csv(tmp_path / "log.csv", index=False)
    for counts in (log, tmp_path / "log.csv", pd.DataFrame({"c": 1, "a": 3, "b": 2}, index=["s"])):
        assert do.audit(mdp, counts).counts.tolist() == [[3, 2, 1]]
    run = do.simulate(mdp, do.DEL(1, 3), 100)
    assert np.array_equal(do.audit(mdp, run).counts, run.visits[-1])


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ([[1, 2]], "counts must be"),
        ([[1, -2, 0]], "negative"),
        ([[1, np.nan, 0]], "counts"),
        ([[1, 1, 1]], "available"),
    ],
)
def test_bad_counts_are_named(counts, message):
    with pytest.raises(do.InputError, match=message):
        do.audit(ARMS.replace(available=[[1, 1, 0]]), counts)


def test_the_plot_shows_the_audit_beside_log_t():
    run = do.simulate(ARMS, do.DEL(1, 3), 2000)
    evidence, needed = do.plots.evidence(ARMS, run, points=4).lines
    assert evidence.get_ydata()[-1] == pytest.approx(do.audit(ARMS, run).upper)
    assert needed.get_ydata()[-1] == pytest.approx(np.log(2000))
