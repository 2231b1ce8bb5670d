"""DEL where exploring means travelling: the tables behind docs/benchmarks.md.

    python benchmarks/agent_travel.py [suite] [unreachable] [queue] [grid] [--seeds N]

Runs are kept in results/. The peers are those of `do.baselines`.
"""

import resource
from functools import partial

import numpy as np
from agent_peers import PEERS
from agent_suite import HORIZON, kept_rows, maker, mean_and_error, regrets_at, run_parts, show, travel_suite
from scipy.stats import gmean

import del_opt as do
from del_opt import generators

PEER_SEEDS = 20


def runs_of(name, steps, mdps, seed_counts):
    """`seed_counts(label)` gives the number of seeds for each learner. The columns are named by the steps."""
    jobs = (
        (label, learner, seed, partial(regrets_at, steps, mdp, maker(mdp) if learner == "DEL" else learner, seed))
        for label, mdp in mdps.items()
        for learner, seeds in seed_counts(label).items()
        for seed in range(seeds)
    )
    return kept_rows(name, [str(step) for step in steps], jobs)


def suite(n_seeds=200):
    mdps = travel_suite()
    seeds = {"DEL": n_seeds} | dict.fromkeys(PEERS, PEER_SEEDS)
    runs = runs_of("travel", [HORIZON], mdps, lambda label: seeds | ({"IMED-RL": 5} if label == "SixArms" else {}))
    groups = runs.groupby(["mdp", "learner"])[str(HORIZON)]
    table = groups.agg(mean_and_error).unstack().loc[list(mdps)]
    for kind in ("mean", "median"):
        typical = groups.agg(kind).unstack()
        table[f"ratio of {kind}s"] = (typical.DEL / typical[PEERS].min(axis=1)).round(2)
    show(f"Pseudo-regret at T = {HORIZON:,}, and DEL's over the best peer's", table.reset_index())
    print("\nGeometric means:", table.filter(like="ratio").agg(gmean).round(2).to_dict())


def with_unreachable(mdp, extra):
    """The new states pay nothing, and lead to state 0."""
    rows = np.pad(mdp.dense_kernel().reshape(*mdp.rewards.shape, -1), ((0, extra), (0, 0), (0, extra)))
    rows[mdp.n_states :, :, 0] = 1
    return do.MDP(rows, np.pad(mdp.rewards, ((0, extra), (0, 0))))


def unreachable(seeds=3):
    travel = travel_suite()
    mdps = {label: with_unreachable(travel[label], 3) for label in ("corridor 6", "replacement 10", "FrozenLake 4x4")}
    steps = [10**5, 10**6, 10**7]
    runs = runs_of("unreachable", steps, mdps, lambda _: {"DEL": seeds})
    table = runs.groupby("mdp", sort=False)[[str(step) for step in steps]].agg(mean_and_error)
    table.columns = [f"T = {step:,}" for step in steps]
    show("With three more states, which cannot be reached", table.reset_index())


def queue(seeds=20):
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
    table = do.experiment(mdp, agents, 20_000, seeds).summary()[
        ["agent", "pseudo_regret", "standard_error", "steps_a_second"]
    ]
    table["share of the regret"] = table.pseudo_regret / table.pseudo_regret[0]
    table["multiple of the time"] = table.steps_a_second[0] / table.pop("steps_a_second")
    show("A queue with 20 states, T = 20,000", table)


def grid(seeds=1):
    """Run it alone, since the memory is the whole process's. It makes one run, whatever `seeds` says."""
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
    run_parts(suite, unreachable, queue, grid)
