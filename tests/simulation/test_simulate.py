import itertools
import sys
import tracemalloc
from copy import deepcopy
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import del_opt as do
from del_opt import generators
from del_opt.agent.estimation.replanning import replan
from del_opt.files.archives import read_archive, write_archive

MDP = generators.two_cluster(8, noisy=True)
LIPSCHITZ = generators.two_cluster_structures(8)["lipschitz"]


class Uniform:
    def reset(self, state):
        self.seen = []

    def play(self, state):
        return np.random.randint(2)

    def update(self, *step):
        self.seen.append(step)


@pytest.mark.parametrize("model", [do.Bernoulli(-1, 2), do.Gaussian(0.5), do.Joint()], ids=str)
def test_records_agree_with_what_an_outside_agent_saw(model):
    mdp, agent = generators.random_mdp(3, 2).replace(reward_model=model), Uniform()
    run, solved = do.simulate(mdp, agent, 20_000, seed=1), do.plan(mdp)
    states, actions, rewards, next_states = map(np.array, zip(*agent.seen, strict=True))
    assert run.pseudo_regret == pytest.approx(np.cumsum(solved.gaps[states, actions])[run.steps - 1])
    assert run.regret == pytest.approx(np.cumsum(solved.gain - rewards)[run.steps - 1])
    own = (states == 1) & (actions == 0)
    assert run.visits[-1, 1, 0] == own.sum()
    assert np.bincount(next_states[own]) / own.sum() == pytest.approx(mdp.transitions[1, 0], abs=0.04)
    mean = mdp.rewards[1, 0]
    deviation = {do.Bernoulli: np.sqrt((mean + 1) * (2 - mean)), do.Gaussian: 0.5, do.Joint: 0}[type(model)]
    assert rewards[own].mean() == pytest.approx(mean, abs=0.08)
    assert rewards[own].std() == pytest.approx(deviation, abs=0.05)


def test_the_compiled_loop_is_act_and_observe():
    class StepByStep:
        def __init__(self, agent):
            self.reset, self.play, self.update = lambda _: None, agent.act, agent.observe

    fast, slow = (do.DEL(8, 2, do.Oracle(LIPSCHITZ, "envelope")) for _ in range(2))
    run = do.simulate(MDP, fast, 10_000, seed=3)
    assert np.array_equal(run.visits, do.simulate(MDP, StepByStep(slow), 10_000, seed=3).visits)
    assert sum(run.phase_steps.values()) == 10_000
    assert sum(run.phase_regret.values()) == pytest.approx(run.pseudo_regret[-1])
    assert run.oracle_calls == slow.oracle_calls


@pytest.mark.slow
def test_a_seed_gives_the_same_run_with_any_number_of_workers():
    agents = {"DEL": do.DEL(8, 2, do.Oracle(LIPSCHITZ, "envelope")), "uniform": Uniform}
    before = np.random.get_state()[1].copy()
    alone, shared = (do.experiment(MDP, agents, 1500, [4, 2], workers=workers) for workers in (1, 2))
    assert alone.curves().equals(shared.curves())
    assert [run.seed for run in shared.runs["DEL"]] == [4, 2]
    assert alone.runs["DEL"][0].regret[-1] != alone.runs["DEL"][1].regret[-1]
    assert agents["DEL"].steps == 0
    assert np.array_equal(before, np.random.get_state()[1])
    assert set(alone.phases().agent) == {"DEL"}


def test_memory_does_not_grow_with_the_horizon():
    def peak(horizon):
        tracemalloc.start()
        do.simulate(MDP, do.DEL(8, 2, growth=1.0), horizon)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    peak(100_000)  # long enough to load the compiled code of the rounds too
    assert peak(1_000_000) < 1.2 * peak(50_000)


@pytest.mark.parametrize(
    ("mdp", "oracle", "options"),
    [
        (MDP, do.Oracle(LIPSCHITZ, "envelope"), {}),
        (generators.two_cluster(8), do.Oracle(LIPSCHITZ, "pinsker"), {"preset": "experiment"}),
        (MDP.replace(reward_model=do.Joint()), do.Oracle(do.KnownSupport()), {}),
        (MDP.replace(reward_model=do.Gaussian(0.3)), None, {"preset": "paper"}),
    ],
)
def test_a_saved_agent_continues_identically(tmp_path, mdp, oracle, options):
    whole, first = do.DEL(8, 2, oracle, **options), do.DEL(8, 2, oracle, **options)
    do.simulate(mdp, whole, 3000, seed=5)
    do.simulate(mdp, first, 333, seed=5)
    first.save(tmp_path / "agent.npz")
    resumed = do.DEL.load(tmp_path / "agent.npz", oracle)
    do.simulate(mdp, resumed, 3000 - 333, seed=5)
    assert np.array_equal(resumed.counts, whole.counts)
    assert resumed.oracle_calls == whole.oracle_calls


def test_loading_asks_for_what_a_file_cannot_hold(tmp_path):
    path, oracle = tmp_path / "agent.npz", do.Oracle(LIPSCHITZ, "envelope")
    do.DEL(8, 2, oracle, zeta=lambda t: 1 / t).save(path)
    with pytest.raises(do.InputError, match="zeta was a function"):
        do.DEL.load(path, oracle)
    with pytest.raises(do.InputError, match=r"saved with Oracle\(Lipschitz, envelope\)"):
        do.DEL.load(path, zeta=0.0)
    assert do.DEL.load(path, oracle, zeta=lambda t: 1 / t).act(0) == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 5}, "newer"),
        ({"policy": np.full(8, 2)}, "damaged"),
        ({"optimal": np.zeros((8, 2), bool)}, "damaged"),
        ({"outcomes": np.zeros((3, 3))}, "'outcomes' must"),
        ({"t": 7}, "damaged"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, change, message):
    path, agent = tmp_path / "agent.npz", do.DEL(8, 2)
    do.simulate(MDP, agent, 50)
    agent.save(path)
    write_archive(path, read_archive(path) | change)
    with pytest.raises(do.InputError, match=message):
        do.DEL.load(path)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: do.simulate(MDP, do.DEL(4, 2), 10), "has 4 states"),
        (lambda: do.simulate(MDP, do.DEL(8, 2, reward_model=do.Bernoulli(0, 0.5)), 10), "outside the agent's range"),
        (lambda: do.simulate(MDP, do.DEL(8, 2), 0), "horizon"),
        (lambda: do.simulate(MDP, do.DEL(8, 2), 10, start=8), "start"),
        (lambda: do.simulate(MDP, Uniform, 10), "expected a DEL"),
        (lambda: do.simulate(generators.bandit([0.5]), Uniform(), 100), "not an available action"),
        (lambda: do.experiment(MDP, {"a": 3}, 10), "'a' must be"),
        (lambda: do.experiment(MDP, do.DEL(8, 2), 10, [1, 1]), "no seed twice"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(do.InputError, match=message):
        call()


@pytest.mark.parametrize("seed", range(5))
def test_the_agents_planner_agrees_with_plan(seed):
    mdp = generators.random_mdp(12, 3, successors=1 + seed % 3, seed=seed)  # one successor is periodic
    bias, values = replan(mdp.dense_kernel(), mdp.rewards.copy(), mdp.available.copy(), np.zeros(12, np.int64))
    assert bias == pytest.approx(do.plan(mdp).bias, abs=1e-5)
    assert values.max(axis=1, keepdims=True) - values == pytest.approx(do.plan(mdp).gaps, abs=1e-5)


def test_the_agents_planner_heads_for_the_richer_of_two_closed_classes():
    rows = np.eye(3)[[1, 2, 1, 1, 2, 2]]
    policy = np.zeros(3, np.int64)
    bias, _ = replan(rows, np.array([[1, 0], [0.2, 0.2], [0.3, 0.3]]), np.ones((3, 2), bool), policy)
    assert policy[0] == 1
    assert np.isfinite(bias).all()


def test_an_experiment_refuses_an_agent_that_has_learnt():
    mdp = do.generators.river_swim(4)
    used = do.DEL(4, 2)
    do.simulate(mdp, used, 50)
    for agent in (used, lambda: used):
        with pytest.raises(do.InputError, match="'old' has already learnt from 50 steps"):
            do.experiment(mdp, {"old": agent}, 100, seeds=2)
    shared = do.DEL(4, 2)
    with pytest.raises(do.InputError, match="already learnt from 100 steps"):
        do.experiment(mdp, lambda: shared, 100, seeds=2)


def interrupted_at(line, work):
    """Run `work` with a Ctrl-C at the line of the agent's code that has this number in the run."""
    lines = itertools.count()

    def trace(frame, event, _):
        if event == "line" and next(lines) == line:
            raise KeyboardInterrupt
        return trace if frame.f_globals["__name__"].startswith("del_opt.agent.") else None

    sys.settrace(trace)
    try:
        with pytest.raises(KeyboardInterrupt):
            work()
    finally:
        sys.settrace(None)


@pytest.mark.many_cases
@pytest.mark.parametrize("first_line", range(3))
@pytest.mark.parametrize("drive", ["compiled", "by hand"])
@pytest.mark.parametrize("preset", ["practical", "experiment"])
def test_an_agent_loads_wherever_ctrl_c_stops_it(preset, drive, first_line, tmp_path):
    mdp = do.generators.river_swim(3)
    warm = do.DEL(3, 2, preset=preset)
    do.simulate(mdp, warm, 20)
    for line in range(first_line, 300, 6):
        agent = deepcopy(warm)
        player = SimpleNamespace(reset=lambda _: None, play=agent.act, update=agent.observe)
        interrupted_at(line, partial(do.simulate, mdp, agent if drive == "compiled" else player, 1000))
        agent.save(tmp_path / "agent.npz")
        resumed = do.DEL.load(tmp_path / "agent.npz")
        assert resumed.steps == agent.counts.sum()
        assert np.array_equal(do.simulate(mdp, resumed, 10).visits, do.simulate(mdp, agent, 10).visits)
