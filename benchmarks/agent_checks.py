"""The agent's figures in docs/benchmarks.md.

    python benchmarks/agent_checks.py [theorem] [literal] [zeta] [speed] [sparse]

"speed" adds a longer horizon and a second preset to the agent's speed table. It needs the peers; see
agent_peers.py. Times are processor times, with both sides in one run.
"""

import sys

import numpy as np
from agent_peers import peer
from agent_suite import HORIZON, compile_first, maker, show, two_cluster

import del_opt as do


def runs_of(mdp, make, horizon, seeds):
    return do.experiment(mdp, {"agent": make}, horizon, seeds).runs["agent"]


def mean_regret(runs):
    return np.mean([run.pseudo_regret[-1] for run in runs])


def theorem():
    """Theorem 4: the explore phase costs about γ_T times the oracle's constant."""
    horizon, rows = 10**7, []
    threshold = 2 * (1 + np.log(horizon))
    for size, noisy, knows, method, seeds in (
        (4, False, False, "pinsker", 10),
        (4, False, False, "exact", 10),
        (4, True, False, "pinsker", 10),
        (4, True, False, "exact", 10),
        (8, False, True, "pinsker", 10),
        (8, True, True, "envelope", 10),
        (4, True, True, "exact", 4),
    ):
        mdp, structure = two_cluster(size, noisy)
        structure = structure if knows else None
        runs = runs_of(mdp, maker(mdp, structure, method, "experiment"), horizon, seeds)
        constant = do.regret_constant(mdp, structure, method).value
        explore = np.mean([run.phase_regret["explore"] for run in runs]) / threshold
        rows.append(
            {
                "mdp": f"{'noisy ' * noisy}two-cluster {size}",
                "oracle": f"{'Lipschitz' if knows else 'unstructured'} {method}",
                "seeds": seeds,
                "constant": constant,
                "explore / γ_T": explore,
                "ratio": round(explore / constant, 2),
                "all phases / γ_T": mean_regret(runs) / threshold,
            }
        )
    show("T = 10^7, preset experiment", rows)


def literal():
    rows = []
    for size, noisy, knows, method, preset, seeds in (
        (16, False, False, "pinsker", "experiment", 4),
        (16, False, True, "pinsker", "experiment", 4),
        (4, True, False, "exact", "experiment", 10),
    ):
        mdp, structure = two_cluster(size, noisy, points_seed=0)
        makers = (maker(mdp, structure if knows else None, method, preset, literal=each) for each in (True, False))
        slow, fast = (runs_of(mdp, make, HORIZON, seeds) for make in makers)
        rows.append(
            {
                "mdp": f"{'noisy ' * noisy}two-cluster {size}",
                "agent": f"{preset}, {'Lipschitz' if knows else 'unstructured'} {method}",
                "seeds": seeds,
                "literal": round(mean_regret(slow)),
                "default": round(mean_regret(fast)),
                "ratio": round(mean_regret(fast) / mean_regret(slow), 2),
                "solves": round(np.mean([run.oracle_calls for run in fast])),
            }
        )
    show("Pseudo-regret at T = 50,000", rows)


def zeta():
    mdp = two_cluster(4, noisy=True)[0]
    rows = [
        {"preset": preset}
        | {f"T = {T:,}": round(mean_regret(runs_of(mdp, maker(mdp, preset=preset), T, 10))) for T in (50_000, 500_000)}
        for preset in ("paper", "experiment", "practical")
    ]
    show("Noisy two-cluster 4, exact unstructured oracle, 10 seeds; uniform play costs T / 10", rows)


def speed():
    (mdp, structure), rows = two_cluster(16), []
    for horizon, name in ((HORIZON, "IMED-RL"), (10**6, "PSRL")):
        theirs = do.simulate(mdp, peer(name, mdp), horizon).seconds
        rows.append({"T": horizon, "learner": name, "steps a second": round(horizon / theirs), "ratio": 1.0})
        for preset in ("practical", "experiment"):
            for label, known in (("exact unstructured", None), ("envelope", structure)):
                ours = np.median([run.seconds for run in runs_of(mdp, maker(mdp, known, preset=preset), horizon, 5)])
                rate, ratio = round(horizon / ours), round(theirs / ours)
                rows.append({"T": horizon, "learner": f"{preset}, {label}", "steps a second": rate, "ratio": ratio})
    show("Two-cluster 16", rows)


def sparse():
    """With `travel=False` the estimate is dense."""
    rows = []
    for label, mdp in {
        "two-cluster 256": two_cluster(256)[0],
        "noisy two-cluster 256": two_cluster(256, noisy=True)[0],
        **{f"sparse random {size}x3": do.generators.random_mdp(size, 3, successors=4, seed=0) for size in (100, 256)},
    }.items():
        ours, dense = (
            np.median([run.seconds for run in runs_of(mdp, maker(mdp, travel=each), HORIZON, 3)])
            for each in (True, False)
        )
        rows.append({"mdp": label, "steps a second": round(HORIZON / ours), "over dense": round(dense / ours, 1)})
    for size in (1000, 10_000):
        mdp = do.generators.random_mdp(size, 3, successors=4, seed=0)
        seconds = runs_of(mdp, maker(mdp), HORIZON, 1)[0].seconds
        rows.append({"mdp": f"sparse random {size}x3", "steps a second": round(HORIZON / seconds), "over dense": ""})
    show("T = 50,000", rows)


if __name__ == "__main__":
    compile_first()
    parts = {"theorem": theorem, "literal": literal, "zeta": zeta, "speed": speed, "sparse": sparse}
    for part in sys.argv[1:] or parts:
        parts[part]()
