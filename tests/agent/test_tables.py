"""The agent under `Factored`: it pools its samples by table row, and notices a structure that is wrong."""

import numpy as np
import pytest

import del_opt as do
from del_opt import generators
from del_opt.agent.knowledge.structure import Knowledge
from tests.factored_cases import in_one_table, random_case

KNOWN = do.KnownRewards()


def agent_for(mdp, structure, *arguments, **options):
    return do.DEL(mdp.n_states, mdp.n_actions, do.Oracle(structure, known=mdp), *arguments, **options)


def regret(problem, structure, horizon, seeds=2):
    mdp = problem.mdp if isinstance(problem, do.Episodic) else problem
    agents = (do.DEL(mdp.n_states, mdp.n_actions, do.Oracle(structure)) for _ in range(seeds))
    return np.mean(
        [do.simulate(problem, agent, horizon, seed=seed).pseudo_regret[-1] for seed, agent in enumerate(agents)]
    )


def test_each_sample_counts_once_in_each_row_that_its_pair_uses():
    mdp, structure, tables = random_case(0, (2, 3), n_rows=3)
    agent = agent_for(mdp, structure & KNOWN)
    expected = np.zeros((len(tables), 3))
    for state, action, next_state in np.random.default_rng(0).integers([6, 2, 6], size=(200, 3)).tolist():
        agent.observe(state, action, 0.0, next_state)
        for label, value in zip(structure.labels[state, action], divmod(next_state, 3), strict=True):
            expected[sorted(tables).index(label), value] += 1
    pooling = Knowledge(structure).table_pooling(mdp.available)
    np.testing.assert_array_equal(pooling.counts(agent._progress.stats), expected)


@pytest.mark.parametrize(
    ("n", "horizon", "share"), [(4, 5_000, 0.4), pytest.param(6, 50_000, 0.2, marks=pytest.mark.slow)]
)
def test_tables_save_most_of_the_regret_on_sysadmin(n, horizon, share):
    mdp = generators.sysadmin(n, "star")
    separate, shared = (regret(mdp, each, horizon) for each in generators.sysadmin_structures(n, "star").values())
    assert shared < separate < share * regret(mdp, KNOWN, horizon)


@pytest.mark.slow
@pytest.mark.parametrize("episodes", [{"horizon": 4, "stationary": True}, {"discount": 0.9}])
def test_episodes_pool_too(episodes):
    problem = do.Episodic(generators.sysadmin(4), start=15, **episodes)
    structure = generators.sysadmin_structures(4)["separate tables"]
    assert regret(problem, structure, 10_000) < 0.6 * regret(problem, KNOWN, 10_000)


def test_rows_that_help_only_together_get_a_bonus():
    """Equal coins are worth 1, so at fair coins neither row has an effect of its own."""
    structure = do.Factored([2, 2], np.tile([0, 1], (4, 1, 1)))
    agent = do.DEL(4, 1)
    for next_state in [0, 1, 2, 3] * 25:
        agent.observe(0, 0, 0.0, next_state)
    pooling = Knowledge(structure).table_pooling(agent.available)
    bonuses = pooling.bonuses(agent._progress.stats, np.array([1.0, 0, 0, 1]), lambda t, stakes: 5.0, 100)
    shift = np.sqrt(1 - np.exp(-5 / 100)) / 2  # 100 kl(½, ½ + shift) is half of the evidence.
    assert 2 * shift**2 <= bonuses[0] <= 5 * shift**2


def test_the_samples_contradict_a_wrong_label_and_factors_that_move_together():
    mdp = generators.sysadmin(3)
    forgets_parents = do.Factored.from_parents([2] * 3, [[], [], []], 4)
    with pytest.warns(do.DelOptWarning, match=r"contradict Factored.*factor \d at .* unlike others of its label"):
        do.simulate(mdp, agent_for(mdp, forgets_parents & KNOWN), 3_000)
    twins = do.MDP(np.tile([0.5, 0, 0, 0.5], (4, 1, 1)), np.full((4, 1), 0.5))
    with pytest.warns(do.DelOptWarning, match="are not independent"):
        do.simulate(twins, agent_for(twins, do.Factored.from_parents([2, 2], [[], []], 1)), 300)


def test_tables_go_with_ties_and_known_moves_but_not_with_a_mixture():
    mdp = generators.two_cluster(4, noisy=True)
    one_table = in_one_table(mdp)[1]
    for others in (generators.two_cluster_structures(4)["tied"], do.KnownTransitions()):
        assert regret(mdp, one_table & others, 1_000, seeds=1) < 40  # Uniform play has over 100.
    with pytest.raises(do.MethodError, match="cannot be solved"):
        regret(mdp, one_table & do.LinearMixture([mdp.transitions, mdp.transitions[::-1]]), 10)


def test_a_saved_agent_goes_on_as_the_original(tmp_path):
    mdp, structure, _ = random_case(0)
    agent = agent_for(mdp, structure & KNOWN)
    do.simulate(mdp, agent, 200)
    agent.save(tmp_path / "agent.npz")
    loaded = do.DEL.load(tmp_path / "agent.npz", agent.oracle)
    for next_state in np.random.default_rng(0).integers(4, size=60).tolist():
        action = agent.act(0)
        assert loaded.act(0) == action
        for each in (agent, loaded):
            each.observe(0, action, mdp.rewards[0, action], next_state)


@pytest.mark.slow
def test_the_papers_algorithm_asks_the_search_in_the_tables():
    mdp = generators.sysadmin(3)
    runs = [
        do.simulate(mdp, agent_for(mdp, structure, "experiment", growth=1.0), 2_000)
        for structure in (generators.sysadmin_structures(3)["shared table"], KNOWN)
    ]
    assert runs[0].oracle_failures == 0
    assert runs[0].pseudo_regret[-1] < runs[1].pseudo_regret[-1] / 2
