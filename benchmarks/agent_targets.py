"""The practical preset in long runs: whether it locks in, gains by a true structure, and pays about K log T.

    python benchmarks/agent_targets.py [stuck] [later] [structures] [slopes] [flows] [evidence] [--seeds N]

Runs are kept in results/. From nothing, it takes about half an hour.
"""

from functools import partial
from pathlib import Path

import agent_families as families
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from agent_suite import kept_rows, maker, mean_and_error, regrets_at, report_suite, run_parts, show, travel_suite
from scipy.stats import gmean

import del_opt as do
from del_opt import generators

ROOT = Path(__file__).parents[1]
STEPS = [30_000, 100_000, 500_000, 1_000_000]
LONG = 10**7
HEAVY_TAILED = {("tree", "least Lipschitz"), ("lock", "least Lipschitz"), ("garnet", "known support")}


def million_steps(label, make_mdp, name, make_learner, seeds):
    """`make_mdp` takes the seed, and `make_learner` the MDP."""

    def measure(seed):
        mdp = make_mdp(seed)
        return [*regrets_at(STEPS, mdp, make_learner(mdp), seed), round(do.plan(mdp).gain, 6)]

    jobs = [(label, name, seed, partial(measure, seed)) for seed in range(seeds)]
    return kept_rows("million", [*map(str, STEPS), "gain"], jobs)


def always(value):
    return lambda _: value


def stuck(seeds=100):
    """A run is stuck if its second half loses 2% of the gain. The two suites get a tenth of the seeds."""
    hard = {name: always(families.case(name)) for name in ("garnet", "tree", "lock", "loops")} | {
        "random garnets 12x3": partial(families.garnet, 12, 3),
        "random trees": families.random_tree,
        "random graphs": families.random_graph,
        "random grids": families.random_grid,
        "random rivers": families.random_river,
        "hidden lottery": always(families.hidden_lottery()),
        "shortcut": always(families.shortcut()),
        "far lottery": always(families.far_lottery()),
    }
    suites = {label: mdp for label, (mdp, _) in report_suite().items() if mdp.n_states <= 32} | travel_suite()
    rows = []
    for label, make_mdp in (hard | {label: always(mdp) for label, mdp in suites.items()}).items():
        runs = million_steps(label, make_mdp, "DEL", maker, seeds if label in hard else max(2, seeds // 10))
        row = {"mdp": label, "runs": len(runs), "stuck": n_stuck(runs), "T = 10^6": mean_and_error(runs["1000000"])}
        row["median"] = round(runs["1000000"].median())
        if row["stuck"]:
            row["UCRL3 stuck"] = n_stuck(million_steps(label, make_mdp, "UCRL3", always("UCRL3"), len(runs)))
        rows.append(row)
    show("Runs that are stuck", pd.DataFrame(rows).astype(object).fillna(""))


def n_stuck(runs):
    return int((runs["1000000"] - runs["500000"] > 0.02 * runs.gain * 500_000).sum())


def later(seeds=10):
    """What the rounds cost in a typical run, and what they save in the mean."""
    ratios = []
    for label, mdp in travel_suite().items():
        runs = {name: million_steps(label, always(mdp), name, always(name), seeds) for name in ("PSRL", "UCRL3")}
        ours = million_steps(label, always(mdp), "DEL", maker, seeds)
        ratios.append(
            {
                f"{kind}s at {int(step):,}": ours[step].agg(kind) / min(each[step].agg(kind) for each in runs.values())
                for step in ("30000", "100000", "1000000")
                for kind in ("mean", "median")
            }
        )
    show("DEL over the better of PSRL and UCRL3, as geometric means", [pd.DataFrame(ratios).agg(gmean).round(2)])


def true_structures():
    tree, lock, loops, garnet = map(families.case, ("tree", "lock", "loops", "garnet"))
    hills = families.hills()
    clusters = generators.two_cluster(16, noisy=True)
    sea = generators.deep_sea(4)
    corridor = generators.corridor(4)
    return {
        ("tree", "empty Lipschitz"): (tree, do.load_structures(families.CASES / "tree.json")["lipschitz"]),
        ("tree", "least Lipschitz"): (tree, families.lipschitz_on_a_line(tree)),
        ("lock", "least Lipschitz"): (lock, families.lipschitz_on_a_line(lock)),
        ("garnet", "known support"): (garnet, do.KnownSupport()),
        ("loops", "Parametric"): (loops, families.loops_structure()),
        ("hills", "least Lipschitz"): (hills, families.lipschitz_on_a_line(hills)),
        ("noisy two-cluster 16", "Lipschitz, L ten times too large"): (
            clusters,
            generators.two_cluster_structures(16, L=20)["lipschitz"],
        ),
        ("DeepSea 4", "empty LinearRewards"): (sea, families.one_parameter_a_pair(sea)),
        ("corridor 4", "Candidates"): (corridor, families.one_reward_changed(corridor)),
    }


def structures(seeds=32):
    """Both agents have the same seeds, ten times as many where rare runs decide the mean.

    The error of a ratio is from the paired differences.
    """
    rows = []
    for (label, name), (mdp, structure) in true_structures().items():
        n_runs = 10 * seeds if (label, name) in HEAVY_TAILED else seeds
        plain = million_steps(label, always(mdp), "DEL", maker, n_runs)
        informed = million_steps(label, always(mdp), name, always(maker(mdp, structure, "exact")), n_runs)
        row = {"mdp": label, "structure": name, "runs": n_runs, "stuck": n_stuck(informed)}
        for step in ("30000", "1000000"):
            ours, base = (runs.sort_values("seed")[step].to_numpy() for runs in (informed, plain))
            ratio = ours.mean() / base.mean()
            error = pd.Series(ours - ratio * base).sem() / base.mean()
            row[f"T = {int(step):,}"] = f"{ratio:.2f} ± {error:.2f} ({np.median(ours) / np.median(base):.2f})"
        rows.append(row)
    show("Mean regret with the structure over that with none (and the ratio of medians)", rows)


def long_runs(label, mdp, name, make, seeds):
    """The regret at 10^5 and 10^7, and N(x, a) at 10^7."""

    def measure(seed):
        agent = make()
        runs = [do.simulate(mdp, agent, steps, seed, points=1, progress=False) for steps in (10**5, LONG - 10**5)]
        regrets = np.cumsum([run.pseudo_regret[-1] for run in runs]).round(2)
        return [*regrets, " ".join(map(str, agent.counts.ravel()))]

    jobs = [(label, name, seed, partial(measure, seed)) for seed in range(seeds)]
    runs = kept_rows("long", ["early", "late", "counts"], jobs)
    return runs, np.array([row.split() for row in runs.counts], dtype=float).reshape(-1, *mdp.rewards.shape)


def rows_met(mdp, seed):
    """The least Σ N KL / γ_t over the MDPs that are confusing for the estimate, after 10⁶ steps with no structure."""
    agent = maker(mdp)()
    do.simulate(mdp, agent, 10**6, seed, points=1, progress=False)
    stats = agent._progress.stats
    moves = stats.moves().reshape(*stats.counts.shape, -1) / stats.counts[..., None]
    thresholds = agent._updater.planner.schedule.thresholds(agent.settings, 10**6, stats.counts)
    attained = stats.counts / thresholds.reshape(stats.counts.shape)
    return do.audit(do.MDP(moves, stats.reward_sums / stats.counts), attained, tol=0.02).lower


def against_k(questions, name, seeds, **options):
    """A row for each question, and its constant and mean counts."""
    rows = []
    found = {}
    for label, (mdp, structure) in questions.items():
        k = do.regret_constant(mdp, structure, tol=0.02)
        runs, counts = long_runs(label, mdp, name, maker(mdp, structure, "exact", **options), seeds)
        slopes = (runs.late - runs.early) / np.log(100) / k.lower
        is_plain = structure is None and not options
        rows.append(
            {
                "mdp": label,
                "K": f"{k.lower:.3g} to {k.upper:.3g}",
                "T = 10^7": mean_and_error(runs.late),
                "slope / K": f"{slopes.mean():.2f} ± {slopes.sem():.2f}",
                "median": round(slopes.median(), 2),
                "rows met": f"{min(rows_met(mdp, seed) for seed in range(5)):.2f}" if is_plain else "",
            }
        )
        found[label] = (k, counts.mean(axis=0))
    return rows, found


def travelling():
    return {
        "side room": (do.load(ROOT / "tests" / "cases" / "side_room.json"), None),
        "corridor 3": (generators.corridor(3), None),
        "loops": (families.case("loops"), None),
    }


def slopes(seeds=20):
    """Of `rows_met`, it gives the least in five runs."""
    hills = families.hills(8)
    cycles = families.two_cycles(4)
    questions = travelling() | {
        "loops, Parametric": (families.case("loops"), families.loops_structure()),
        "two cycles of 4": (cycles, None),
        "two cycles of 4, LinearRewards": (cycles, families.one_parameter_a_value(cycles)),
        "two cycles of 8": (families.two_cycles(8), None),
        "hills 8": (hills, None),
        "hills 8, Lipschitz": (hills, families.lipschitz_on_a_line(hills)),
        "linear walk, LinearRewards": families.linear_walk(1),
        "grid 3": (do.load(ROOT / "tests" / "cases" / "communicating" / "grid_3.json"), None),
        "garnet": (families.case("garnet"), None),
        "DeepSea 4": (generators.deep_sea(4), None),
        "RiverSwim 6": (generators.river_swim(6), None),
        "lock": (families.case("lock"), None),
        "tree": (families.case("tree"), None),
        "noisy two-cluster 4": (generators.two_cluster(4, noisy=True), None),
    }
    show("The default agent: regret for each unit of log T from 10^5 to 10^7", against_k(questions, "DEL", seeds)[0])


def flows(seeds=8):
    """The agent that follows the oracle's flow, and its visits beside those of the default agent."""
    rows, governed = against_k(travelling(), "optimism=0", seeds, optimism=0)
    show("With optimism=0: regret for each unit of log T from 10^5 to 10^7", rows)
    figure, axes = plt.subplots(1, len(governed), figsize=(10, 3.6), layout="constrained")
    for ax, (label, (k, counts)) in zip(axes, governed.items(), strict=True):
        by_default = long_runs(label, k.mdp, "DEL", maker(k.mdp), 20)[1].mean(axis=0)
        explored = np.isfinite(k.rates) & k.mdp.available
        places = np.arange(explored.sum())
        ax.bar(places, k.rates[explored] * np.log(LONG), color="0.8", label="η* log T")
        ax.plot(places, counts[explored], "o", color="#0072B2", label="following the flow")
        ax.plot(places, by_default[explored], "x", color="#D55E00", label="the default agent")
        ax.set_xticks(places, [f"{state}, {action}" for state, action in np.argwhere(explored)], rotation=45)
        ax.set(title=label, xlabel="state, action")
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set(ylabel="mean visits at T = 10⁷")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(ROOT / "docs" / "images" / "visits_against_rates.png", dpi=120)


def evidence(seeds=2):
    """The figure in docs/agent.md."""
    mdp = generators.corridor(3)
    learners = {"DEL": do.DEL(3, 2), "PSRL": do.baselines.PSRL(3, 2), "UCRL3": do.baselines.UCRL3(3, 2)}
    ax = do.plots.evidence(mdp, do.experiment(mdp, learners, 10**6, seeds), points=8)
    ax.figure.savefig(ROOT / "docs" / "images" / "evidence.png", dpi=110)


if __name__ == "__main__":
    run_parts(stuck, later, structures, slopes, flows, evidence)
