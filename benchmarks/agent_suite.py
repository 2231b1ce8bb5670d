"""The MDPs on which learners are compared, each with the Lipschitz structure that it has, if any.

The defaults of preset="practical" were chosen on `tuning_suite` and `travel_tuning_suite` with seeds from 1000 up. The
docs report on `report_suite` and `travel_suite` with seeds from 0 up.
"""

import argparse
import csv
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import del_opt as do
from del_opt import generators

HORIZON = 50_000
RESULTS = Path(__file__).parent / "results"
BASELINES = {"IMED-RL": do.baselines.IMEDRL, "PSRL": do.baselines.PSRL, "UCRL3": do.baselines.UCRL3}


def two_cluster(n_states, noisy=False, points_seed=None, L=2.0):
    structures = generators.two_cluster_structures(n_states, L=L, seed=points_seed)
    return generators.two_cluster(n_states, noisy=noisy), structures["lipschitz"]


def smooth(n_states, n_actions, seed):
    mdp = generators.smooth_random_mdp(n_states, n_actions, seed=seed)
    return mdp, generators.smooth_random_structures(mdp)["lipschitz"]


def narrow(n_states, seed, slope=4.0):
    """States on a line. Action 1 pays 0.2 less than action 0, but for one steep peak where it pays 0.2 more."""
    rng, points = np.random.default_rng(seed), np.linspace(0, 1, n_states)
    peak = points[rng.integers(n_states // 8, n_states - n_states // 8)]
    rewards = np.column_stack([np.full(n_states, 0.5), 0.3 + np.maximum(0.4 - slope * np.abs(points - peak), 0)])
    weights = np.exp(0.5 * np.cos(2 * points[:, None, None] + rng.uniform(0, 6, (2, 1)) - 4 * points))
    mdp = do.MDP(weights / weights.sum(axis=2, keepdims=True), rewards)
    return mdp, generators.smooth_random_structures(mdp, slack=1.0)["lipschitz"]


def report_suite():
    return {
        **{f"two-cluster {size}": two_cluster(size) for size in (4, 16, 64, 256)},
        **{f"noisy two-cluster {size}": two_cluster(size, noisy=True) for size in (4, 16, 64, 256)},
        "RiverSwim 6": (generators.river_swim(6), None),
        "ergodic RiverSwim 25": (generators.river_swim(25, ergodic=True), None),
        "random 5x5": (generators.random_mdp(5, 5, seed=100), None),
        "random 10x3": (generators.random_mdp(10, 3, seed=101), None),
        "sparse random 30x3": (generators.random_mdp(30, 3, successors=4, seed=102), None),
        "smooth 16x4": smooth(16, 4, seed=100),
        "smooth 48x3": smooth(48, 3, seed=101),
        "narrow 24": narrow(24, seed=100),
        "narrow 64": narrow(64, seed=101, slope=8.0),
    }


def tuning_suite():
    return {
        **{f"two-cluster {size}": two_cluster(size, points_seed=1) for size in (6, 48)},
        **{f"noisy two-cluster {size}": two_cluster(size, noisy=True, points_seed=1) for size in (6, 48)},
        "RiverSwim 8": (generators.river_swim(8), None),
        "ergodic RiverSwim 20": (generators.river_swim(20, ergodic=True), None),
        "random 6x4": (generators.random_mdp(6, 4, seed=0), None),
        "random 12x2": (generators.random_mdp(12, 2, seed=1), None),
        "sparse random 20x3": (generators.random_mdp(20, 3, successors=3, seed=2), None),
        "smooth 24x3": smooth(24, 3, seed=0),
        "narrow 32": narrow(32, seed=0, slope=6.0),
    }


def as_peers_take_it(mdp):
    """The same means as Bernoulli rewards on [0, 1]. An action that is lacking acts as the last one before it."""
    model = mdp.reward_model
    actions = np.maximum.accumulate(mdp.available * np.arange(mdp.n_actions), axis=1)
    states = np.arange(mdp.n_states)[:, None]
    rows = mdp.dense_kernel().reshape(*mdp.available.shape, -1)
    return do.MDP(rows[states, actions], ((mdp.rewards[states, actions] - model.low) / model.unit).clip(0, 1))


def frozen_lake(**options):
    import gymnasium

    return do.from_gymnasium(gymnasium.make("FrozenLake-v1", **options))


def travel_suite():
    named = {
        "SixArms": generators.six_arms(),
        "Strens chain 5": generators.strens_chain(5),
        "slippery chain 20": generators.strens_chain(20, slip=0.05),
        "corridor 6": generators.corridor(6),
        "DeepSea 5": generators.deep_sea(5),
        "DeepSea 10": generators.deep_sea(10),
        "two rooms": generators.rooms(),
        "admission 12": generators.admission_control(12),
        "service rates 20": generators.service_rate_control(20),
        "replacement 10": generators.machine_replacement(10),
        "inventory 5": generators.inventory(5),
        "FrozenLake 4x4": frozen_lake(),
    }
    return {label: as_peers_take_it(mdp) for label, mdp in named.items()}


def doors(opens, pays):
    """SixArms with any number of rooms, in each of which one action stays."""
    size = len(opens)
    rows = np.zeros((size + 1, size, size + 1))
    rewards = np.zeros((size + 1, size))
    arms = np.arange(size)
    rows[0, arms, arms + 1] = opens
    rows[arms + 1, arms, arms + 1] = 1
    rows[:, :, 0] = 1 - rows.sum(axis=2)
    rewards[arms + 1, arms] = pays
    return do.MDP(rows, rewards)


def lottery(mdp, chance):
    """The great reward is paid only with this chance, and small ones are cut to 0.01."""
    mdp = as_peers_take_it(mdp)
    return mdp.replace(rewards=np.where(mdp.rewards > 0.5, chance, mdp.rewards.clip(0, 0.01)))


def travel_tuning_suite():
    named = {
        "five doors": doors([0.8, 0.2, 0.08, 0.03, 0.012], [0.01, 0.04, 0.1, 0.3, 0.85]),
        "Strens chain 7": generators.strens_chain(7, slip=0.15),
        "slippery chain 16": generators.strens_chain(16, slip=0.07),
        "corridor 8": generators.corridor(8, slip=0.1, near=0.5, far=0.7),
        "corridor 4": generators.corridor(4, near=0.7, far=0.45),
        "DeepSea 7": generators.deep_sea(7, move_cost=0.03),
        "small rooms": generators.rooms(["S.#..", "..#..", ".....", "..#.G"], slip=0.15),
        "admission 16": generators.admission_control(16, arrival=0.35, service=0.35, holding=0.04),
        "service rates 14": generators.service_rate_control(14, arrival=0.25, services=(0.3, 0.5, 0.7), cost=0.12),
        "replacement 8": generators.machine_replacement(8, wear=(0.4, 0.2)),
        "replacement 14": generators.machine_replacement(14, wear=(0.5, 0.1), cost=0.3),
        "inventory 4": generators.inventory(4, demand=[0.2, 0.3, 0.3, 0.2], holding=0.15),
        "FrozenLake 3x5": frozen_lake(desc=["SFFHF", "FHFFF", "FFFHG"]),
        "one narrow door": doors([1, 0.012], [0.1, 0.8]),
        "DeepSea 4": generators.deep_sea(4),
        "firm rooms": generators.rooms(["S..#.", "...#.", ".....", "G..#."], slip=0.05),
        "firm corridor": generators.corridor(5, slip=0.0, near=0.5, far=0.62),
        "lottery sea": lottery(generators.deep_sea(6), 0.4),
        "lottery river": lottery(generators.river_swim(9), 0.2),
        "rare bandit": generators.bandit([0.02, 0.05, 0.01, 0.1, 0, 0, 0, 0]),
    }
    return {label: as_peers_take_it(mdp) for label, mdp in named.items()}


def outcome(mdp, agent, run):
    """The pseudo-regret, the seconds, and two signs of a lock-in on an action with a gap of 0.1 or more.

    "late_error" is 1 if some state gave such actions most of its visits in the run's last tenth, which a burst of
    exploration can also do. "wrong_policy" is 1 if DEL's final policy has one; the peers do not show a policy.
    """
    wrong = do.plan(mdp).gaps >= 0.1
    late = run.visits[-1] - run.visits[np.searchsorted(run.steps, 0.9 * run.steps[-1])]
    late_error = (2 * (late * wrong).sum(axis=1) > late.sum(axis=1)).any()
    wrong_policy = int(wrong[np.arange(mdp.n_states), agent.policy].any()) if isinstance(agent, do.DEL) else None
    return round(run.pseudo_regret[-1], 2), round(run.seconds, 3), int(late_error), wrong_policy


def kept_rows(name, columns, jobs):
    """A table of runs, of which results/NAME.csv keeps those that are done. Delete the file to measure again.

    A job is (the MDP's label, the learner's label, the seed, a function that runs it and returns the `columns`).
    """
    path = RESULTS / f"{name}.csv"
    if not path.exists():
        path.write_text(",".join(["mdp", "learner", "seed", *columns]) + "\n")
    done = set(pd.read_csv(path)[["mdp", "learner", "seed"]].itertuples(index=False, name=None))
    asked = set()
    for *key, measure in jobs:
        asked.add(tuple(key))
        if tuple(key) not in done:
            row = [*key, *measure()]
            with path.open("a", newline="") as file:
                csv.writer(file, lineterminator="\n").writerow(row)
    kept = pd.read_csv(path)
    return kept[[key in asked for key in zip(kept.mdp, kept.learner, kept.seed, strict=True)]]


def kept_runs(name, jobs):
    """`kept_rows` of each run's `outcome`. A job ends with the MDP and a function that makes the agent."""

    def measure(seed, mdp, make):
        agent = make()
        return outcome(mdp, agent, do.simulate(mdp, agent, HORIZON, seed, progress=False))

    rows = ((label, learner, seed, partial(measure, seed, *rest)) for label, learner, seed, *rest in jobs)
    return kept_rows(name, ["pseudo_regret", "seconds", "late_error", "wrong_policy"], rows)


def regrets_at(steps, mdp, learner, seed):
    """One run's pseudo-regret at these steps. `learner` names a baseline, or is a function that makes a DEL."""
    if isinstance(learner, str):  # It cannot resume, so each horizon is a run of its own with the same start.
        runs = [do.simulate(mdp, BASELINES[learner](*mdp.rewards.shape), int(step), seed, points=1) for step in steps]
        return np.round([run.pseudo_regret[-1] for run in runs], 2)
    agent = learner()
    runs = [do.simulate(mdp, agent, int(more), seed, points=1, progress=False) for more in np.diff(steps, prepend=0)]
    return np.cumsum([run.pseudo_regret[-1] for run in runs]).round(2)


def mean_and_error(regrets):
    return f"{regrets.mean():,.0f} ± {regrets.sem():,.0f}"


def maker(mdp, structure=None, method="envelope", preset="practical", **options):
    """A function that makes a new DEL for `mdp`."""
    return partial(do.DEL, *mdp.rewards.shape, do.Oracle(structure, method), preset, **options)


def compile_first():
    """So that no timed run pays for compiling or importing."""
    mdp, structure = two_cluster(8, noisy=True)
    do.simulate(mdp, maker(mdp, structure)(), 1000)
    large = generators.rooms(["S" + "." * 9, *["." * 10] * 8, "." * 9 + "G"])
    do.simulate(large, maker(large)(), 3000)


def show(title, rows):
    print(f"\n{title}\n\n{do.export_table(pd.DataFrame(rows), digits=4)}", end="", flush=True)


def run_parts(*parts):
    """Run those that the command line names, or all. `--seeds` replaces each part's own number of seeds."""
    named = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", help=", ".join(named))
    parser.add_argument("--seeds", type=int)
    arguments = parser.parse_args()
    compile_first()
    for name in arguments.parts or named:
        named[name](*filter(None, [arguments.seeds]))
