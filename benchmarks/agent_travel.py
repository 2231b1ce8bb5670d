"""DEL where exploring means travelling: the tables and the figure behind docs/benchmarks.md.

    python benchmarks/agent_travel.py [suite] [stuck] [unreachable] [constant] [queue] [grid]

Runs are kept in results/. The peers are the ports in agent_ports.py. From nothing, it takes about 20 minutes.
"""

import resource
import sys
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from agent_peers import PEERS
from agent_suite import HORIZON, compile_first, kept_rows, maker, mean_and_error, regrets_at, show, travel_suite
from scipy.stats import gmean

import del_opt as do
from del_opt import generators

ROOT = Path(__file__).parents[1]
SEEDS = 20


def runs_of(name, steps, mdps, seed_counts):
    """`seed_counts(label)` gives the number of seeds for each learner. The columns are named by the steps."""
    jobs = (
        (label, learner, seed, partial(regrets_at, steps, mdp, maker(mdp) if learner == "DEL" else learner, seed))
        for label, mdp in mdps.items()
        for learner, seeds in seed_counts(label).items()
        for seed in range(seeds)
    )
    return kept_rows(name, [str(step) for step in steps], jobs)


def suite():
    mdps = travel_suite()
    seeds = {"DEL": 100} | dict.fromkeys(PEERS, SEEDS)
    runs = runs_of("travel", [HORIZON], mdps, lambda label: seeds | ({"IMED-RL": 5} if label == "SixArms" else {}))
    groups = runs.groupby(["mdp", "learner"])[str(HORIZON)]
    table = groups.agg(mean_and_error).unstack().loc[list(mdps)]
    for kind in ("mean", "median"):
        typical = groups.agg(kind).unstack()
        table[f"ratio of {kind}s"] = (typical.DEL / typical[PEERS].min(axis=1)).round(2)
    show(f"Pseudo-regret at T = {HORIZON:,}, and DEL's over the best peer's", table.reset_index())
    print("\nGeometric means:", table.filter(like="ratio").agg(gmean).round(2).to_dict())


def stuck():
    mdps = {label: mdp for label, mdp in travel_suite().items() if label in ("SixArms", "slippery chain 20")}
    seeds = {"DEL": 100} | dict.fromkeys(PEERS, SEEDS)
    runs = runs_of(
        "stuck", [100_000, 200_000], mdps, lambda label: seeds | ({"IMED-RL": 3} if label == "SixArms" else {})
    )
    gains = runs.mdp.map({label: do.plan(mdp).gain for label, mdp in mdps.items()})
    runs["stuck"] = runs["200000"] - runs["100000"] > 0.05 * gains * 100_000
    columns = {"runs": ("seed", "size"), "stuck": ("stuck", "sum"), "pseudo_regret": ("200000", mean_and_error)}
    show("T = 200,000", runs.groupby(["mdp", "learner"]).agg(**columns).reset_index())


def with_unreachable(mdp, extra):
    """The new states pay nothing, and lead to state 0."""
    rows = np.pad(mdp.dense_kernel().reshape(*mdp.rewards.shape, -1), ((0, extra), (0, 0), (0, extra)))
    rows[mdp.n_states :, :, 0] = 1
    return do.MDP(rows, np.pad(mdp.rewards, ((0, extra), (0, 0))))


def unreachable():
    travel = travel_suite()
    mdps = {label: with_unreachable(travel[label], 3) for label in ("corridor 6", "replacement 10", "FrozenLake 4x4")}
    steps = [10**5, 10**6, 10**7]
    runs = runs_of("unreachable", steps, mdps, lambda _: {"DEL": SEEDS})
    table = runs.groupby("mdp", sort=False)[[str(step) for step in steps]].agg(mean_and_error)
    table.columns = [f"T = {step:,}" for step in steps]
    show("With three more states, which cannot be reached", table.reset_index())


def constant():
    mdps = {"side room": do.load(ROOT / "tests" / "cases" / "side_room.json"), "corridor 3": generators.corridor(3)}
    steps = np.geomspace(100, 10**7, 11).round().astype(int)
    runs = runs_of("constant", steps, mdps, lambda _: {"DEL": SEEDS})
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
    rows = []
    for ax, (label, mdp) in zip(axes, mdps.items(), strict=True):
        found = do.regret_constant(mdp, tol=1e-3)
        regrets = runs[runs.mdp == label][[str(step) for step in steps]]
        mean, error = regrets.mean() / np.log(steps), regrets.sem() / np.log(steps)
        ax.plot(steps, mean, marker="o", markersize=3, label="DEL, mean ± standard error")
        ax.fill_between(steps, mean - error, mean + error, alpha=0.25, linewidth=0)
        ax.plot(steps, regrets.median() / np.log(steps), linestyle=":", color="C0", label="DEL, median")
        ax.axhline(found.value, color="black", linestyle="--", label="K")
        ax.set(xscale="log", xlabel="T", title=label)
        slope = (regrets["10000000"] - regrets["100000"]).mean() / np.log(100)
        rows.append({"mdp": label, "lower": found.lower, "upper": found.upper, "at 1e7": mean.iloc[-1], "slope": slope})
    axes[0].set(ylabel="pseudo-regret / log T", ylim=(0, None))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(ROOT / "docs" / "images" / "regret_against_k.png", dpi=130)
    show("K, regret / log T, and its slope in log T from 1e5 on", rows)


def queue():
    """θ = (arrival, slow service, fast service). The mixture has the same transitions, and known rewards."""
    mdp = generators.service_rate_control(20)
    rates = generators.service_rate_control_structures(20)["parametric"]
    corners = [rates.build(theta)[0].toarray().reshape(20, 2, 20) for theta in np.vstack([np.zeros(3), np.eye(3)])]
    structures = {
        "Unstructured": None,
        "Parametric": rates,
        "LinearMixture & KnownRewards": do.LinearMixture(np.stack(corners)) & do.KnownRewards(),
    }
    agents = {name: maker(mdp, structure, "exact") for name, structure in structures.items()}
    do.experiment(mdp, agents, 100, 1)
    table = do.experiment(mdp, agents, 20_000, SEEDS).summary()[
        ["agent", "pseudo_regret", "standard_error", "steps_a_second"]
    ]
    table["share of the regret"] = table.pseudo_regret / table.pseudo_regret[0]
    table["multiple of the time"] = table.steps_a_second[0] / table.pop("steps_a_second")
    show("A queue with 20 states, T = 20,000", table)


def grid():
    """Run it alone, since the memory is the whole process's."""
    mdp = generators.rooms(["S" + "." * 99, *["." * 100] * 98, "." * 99 + "G"])
    run = do.simulate(mdp, maker(mdp)(), 500_000, progress=False)
    row = {
        "states seen": np.count_nonzero(run.visits[-1].sum(axis=1)),
        "pseudo-regret": run.pseudo_regret[-1],
        "g T": do.plan(mdp).gain * 500_000,
        "seconds": run.seconds,
        "peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }
    show("A room of 100 x 100, T = 500,000", [row])


if __name__ == "__main__":
    compile_first()
    parts = {part.__name__: part for part in (suite, stuck, unreachable, constant, queue, grid)}
    for part in sys.argv[1:] or parts:
        parts[part]()
