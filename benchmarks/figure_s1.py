"""Figure S1 of the supplement, with the exact and envelope oracles added.

    python benchmarks/figure_s1.py [--runs 48] [--workers 1]

It writes docs/images/figure_s1.png, in a few minutes.
"""

import argparse
from pathlib import Path

import numpy as np
from agent_suite import HORIZON, maker, show, two_cluster

import del_opt as do
from del_opt._support.parallel import run_tasks
from del_opt._support.progress import progress_bar
from del_opt.cli.common import figure_saved_to
from del_opt.plots.style import COLOURS
from del_opt.simulation.experiment import Experiment

IMAGE = Path(__file__).parents[1] / "docs" / "images" / "figure_s1.png"
SIZES, SIZE_OVER_TIME = (4, 8, 16, 32, 64), 16
# name: (whether it knows the Lipschitz structure, method)
ORACLES = {
    "F_un (paper)": (False, "pinsker"),
    "F_lip (paper)": (True, "pinsker"),
    "exact, unstructured": (False, "exact"),
    "envelope, Lipschitz": (True, "envelope"),
}


def one_run(task):
    """The seed also places the states, which are random in the paper."""
    size, name, seed = task
    (mdp, structure), (knows, method) = two_cluster(size, points_seed=seed), ORACLES[name]
    agent = maker(mdp, structure if knows else None, method, "experiment")()
    return do.simulate(mdp, agent, HORIZON, seed, points=100, progress=False)


def main(n_runs, workers):
    tasks = [(size, name, seed) for size in SIZES for name in ORACLES for seed in range(n_runs)]
    done = {}
    with progress_bar("Runs", len(tasks), None) as update:
        for position, run in run_tasks(one_run, tasks, workers=workers):
            done[tasks[position]] = run
            update()
    runs = {(size, name): [done[size, name, seed] for seed in range(n_runs)] for size in SIZES for name in ORACLES}

    rows = []
    IMAGE.parent.mkdir(parents=True, exist_ok=True)
    with figure_saved_to(IMAGE, 2) as (over_time, by_size):
        over_time.figure.set_size_inches(9, 3.6)
        shown = {name: runs[SIZE_OVER_TIME, name] for name in ORACLES}
        do.plots.regret(Experiment(two_cluster(SIZE_OVER_TIME)[0], shown), ax=over_time)
        over_time.set_title(f"(a) S = {SIZE_OVER_TIME}")
        for name, colour in zip(ORACLES, COLOURS, strict=False):
            totals = np.array([[run.pseudo_regret[-1] for run in runs[size, name]] for size in SIZES])
            means = dict(zip(SIZES, totals.mean(axis=1), strict=True))
            by_size.errorbar(SIZES, totals.mean(axis=1), totals.std(axis=1), color=colour, marker="o", capsize=3)
            cells = {f"S = {size}": round(mean) for size, mean in means.items()}
            rows.append({"oracle": name, **cells, "64 over 16": round(means[64] / means[16], 2)})
        by_size.set(title=f"(b) T = {HORIZON:,}", xlabel="states S", ylabel="pseudo-regret", xticks=SIZES, ylim=0)
        by_size.spines[["top", "right"]].set_visible(False)
    show(
        f"Mean pseudo-regret of {n_runs} runs; {sum(run.oracle_failures for run in done.values())} oracle failures",
        rows,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=48)
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()
    main(arguments.runs, arguments.workers)
