"""The rows that a long run meets: against closed forms, against `audit`, and in whole runs."""

from pathlib import Path

import numpy as np
import pytest

import del_opt as do
from del_opt import generators
from del_opt.agent.estimation.samples import Samples
from del_opt.agent.travel.joint_ball import Evidence
from del_opt.agent.travel.policy_iteration import row_buffer
from del_opt.agent.travel.rounds import Round, Schedule, with_new_samples
from del_opt.files.archives import read_archive, write_archive
from tests.reference_cases import case

CASES = Path(__file__).parents[1] / "cases" / "agent"


def two_cycles(length, reward_model=None):
    """Both pass through state 0. Each step of the first pays 0.45, and each of the second 0.6."""
    rows = np.zeros((2 * length - 1, 2, 2 * length - 1))
    rewards = np.zeros((2 * length - 1, 2))
    rows[:, :, 0] = 1
    for action, reward in enumerate((0.45, 0.6)):
        states = [0, *range(1 + action * (length - 1), 1 + (action + 1) * (length - 1))]
        actions = [action] + [0] * (length - 1)
        rows[states, actions] = np.eye(len(rows))[np.roll(states, -1)]
        rewards[states, actions] = reward
    return do.MDP(rows, rewards, reward_model=reward_model)


def counts_for(mdp, explored):
    """Optimal play has had 10⁹ steps."""
    k = do.regret_constant(mdp, tol=10)
    return np.round(1e9 * k.occupancy[:, None] * (np.arange(mdp.n_actions) == k.plan.policy[:, None])) + explored


def radii_at(mdp, structure, counts, threshold):
    """Those of an agent whose samples have exactly the true means."""
    agent = do.DEL(*counts.shape, do.Oracle(structure, known=mdp), reward_model=mdp.reward_model)
    progress = agent._progress
    progress.stats = Samples(counts, counts * mdp.rewards, counts.reshape(-1, 1) * mdp.dense_kernel()).as_statistics()
    planner = agent._own_updater().planner
    stats = planner._shared(progress.stats)
    confidence = planner._confidence(progress, stats, is_optimistic=True)
    thresholds = np.full(counts.size, float(threshold))
    evidence = Evidence(stats, planner.known, confidence, thresholds, planner.classes, row_buffer(stats, planner.known))
    return with_new_samples(Round(1, planner._excursions(progress)), evidence, 0.1).radii(mdp.n_actions)


@pytest.mark.parametrize("length", [2, 6])
def test_the_pairs_of_a_cycle_share_one_threshold(length):
    """Each of its rewards must rise by 0.15."""
    mdp = two_cycles(length, do.Gaussian(0.5))
    on_cycle = mdp.rewards == 0.45
    counts = counts_for(mdp, np.where(on_cycle, 100, 10_000))
    evidence = length * 100 * 0.15**2 / (2 * 0.5**2)

    assert not radii_at(mdp, do.KnownTransitions(), counts, 0.95 * evidence).any()
    radii = radii_at(mdp, do.KnownTransitions(), counts, 1.05 * evidence)
    assert radii == pytest.approx(on_cycle.ravel() * 1.05 * evidence / length, rel=0.03)


def test_tied_pairs_on_one_excursion_count_their_shared_samples_once():
    """A coin moves play between two far states, which both pay 0.45 where home pays 0.6."""
    rows = np.zeros((3, 2, 3))
    rows[0, 0, 0] = rows[1:, 1, 0] = 1
    rows[0, 1, 1:] = rows[1:, 0, 1:] = 0.5
    rewards = np.array([[0.6, -9], [0.45, -9], [0.45, -9]])
    mdp = do.MDP(rows, rewards, reward_model=do.Gaussian(0.5))
    structure = do.Tied([[0, 1], [2, 3], [2, 3]]) & do.KnownTransitions()
    counts = counts_for(mdp, np.full((3, 2), 100))
    evidence = 200 * 0.15**2 / (2 * 0.5**2)

    assert not radii_at(mdp, structure, counts, 0.95 * evidence).any()
    assert radii_at(mdp, structure, counts, 1.05 * evidence)[[2, 4]] == pytest.approx(1.05 * evidence, rel=0.03)


@pytest.mark.many_cases
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("mdp", "structure"),
    [
        (case("side_room"), None),
        (generators.corridor(4), None),
        (generators.corridor(4), do.KnownSupport()),
        (generators.river_swim(5), do.KnownRewards()),
        (generators.random_mdp(4, 3, seed=1), None),
        (do.load(CASES / "loops.json"), None),
        (do.load(CASES / "tree.json"), do.KnownTransitions()),
    ],
)
def test_the_excursions_are_ruled_out_at_about_the_evidence_that_an_audit_finds(mdp, structure, seed):
    counts = counts_for(mdp, np.random.default_rng(seed).integers(30, 90, mdp.rewards.shape))
    found = do.audit(mdp, counts, structure, tol=0.02)
    assert not radii_at(mdp, structure, counts, 0.85 * found.lower).any()
    assert radii_at(mdp, structure, counts, 1.2 * found.upper).any()


def test_regret_on_a_long_cycle_grows_as_k_log_t():
    """With a threshold for each of its eight pairs, it would grow several times as fast."""
    mdp = two_cycles(8)
    runs = do.experiment(mdp, do.DEL(15, 2), 3_000_000, seeds=3).runs["DEL"]
    slopes = [(run.pseudo_regret[-1] - np.interp(100_000, run.steps, run.pseudo_regret)) / np.log(30) for run in runs]
    assert 0.5 < np.mean(slopes) / do.regret_constant(mdp, tol=0.2).lower < 1.5


def ring_with_a_shortcut():
    rows = np.eye(6)[np.roll(np.arange(6), -1)][:, None].repeat(2, axis=1)
    rows[0, 1] = [0.75, 0, 0, 0, 0, 0.25]
    return do.MDP(rows, np.eye(6)[5][:, None].repeat(2, axis=1))


@pytest.mark.parametrize(
    ("mdp", "bad_luck"),
    [
        (ring_with_a_shortcut(), [(0, 1, 0.0, 0)] * 17),
        (do.load(CASES / "tree.json"), [(3, 0, 0.0, 0)] * 5 + [(3, 0, 1.0, 0)]),
    ],
    ids=["a move that failed", "a reward that failed"],
)
def test_a_pair_that_luck_of_one_in_a_hundred_wrote_off_is_back_by_200_000_steps(mdp, bad_luck):
    agent = do.DEL(*mdp.rewards.shape)
    for step in bad_luck:
        agent.observe(*step)
    do.simulate(mdp, agent, 200_000)
    assert do.simulate(mdp, agent, 100_000).pseudo_regret[-1] < 0.005 * do.plan(mdp).gain * 100_000


def test_the_rounds_wait_until_the_steps_have_paid_for_them():
    small, large = Schedule.of(10, 4), Schedule.of(10_000, 4)
    assert [small.round_at(t) for t in (59_999, 60_000, 89_999, 90_000)] == [None, 60_000, 60_000, 90_000]
    assert [small.next_after(t) for t in (1, 60_000, 90_000)] == [60_000, 90_000, 135_000]
    assert large.round_at(10**11) is None


@pytest.fixture
def saved_in_a_round(tmp_path):
    agent = do.DEL(6, 2)
    do.simulate(generators.river_swim(6), agent, 90_005)
    assert len(agent._progress.round.excursions.levels)
    agent.save(tmp_path / "agent.npz")
    return tmp_path / "agent.npz"


def test_an_agent_that_is_saved_in_a_round_continues_identically(saved_in_a_round):
    whole, resumed = do.DEL(6, 2), do.DEL.load(saved_in_a_round)
    do.simulate(generators.river_swim(6), whole, 150_000)
    do.simulate(generators.river_swim(6), resumed, 150_000 - resumed.steps)
    assert np.array_equal(resumed.counts, whole.counts)


@pytest.mark.parametrize(("name", "value"), [("actions", 2), ("uses", -1.0), ("potentials", np.nan)])
def test_a_damaged_round_is_refused(saved_in_a_round, name, value):
    document = read_archive(saved_in_a_round)
    document["round"][name] = np.full_like(document["round"][name], value)
    write_archive(saved_in_a_round, document)
    with pytest.raises(do.InputError, match="damaged"):
        do.DEL.load(saved_in_a_round)


def test_an_agent_of_version_3_goes_on_in_rounds():
    agent = do.DEL.load(CASES / "version_3.npz")
    assert agent.steps == 100_000
    do.simulate(generators.corridor(3), agent, 50_000)
    assert agent._progress.round.start == 135_000
