"""Run the published IMED-RL and PSRL on the suite, in our runner, and keep each run in results/peers.csv.

    pip install --no-deps statisticalrl-learners==2.2507
    python benchmarks/agent_peers.py

Runs that the file already holds are skipped; delete it to measure again, which takes about an hour.
"""

import csv
from pathlib import Path

from agent_suite import HORIZON, outcome, report_suite

import del_opt as do

RESULTS = Path(__file__).parent / "results" / "peers.csv"
COLUMNS = ["mdp", "learner", "seed", "pseudo_regret", "seconds", "locked_in"]


def peer(name, mdp):
    from statisticalrl_learners.MDPs_discrete.IMED_RL import IMEDRL
    from statisticalrl_learners.MDPs_discrete.PSRL import PSRL

    return IMEDRL(mdp.n_states, mdp.n_actions) if name == "IMED-RL" else PSRL(mdp.n_states, mdp.n_actions, 0.05)


def seed_count(name, mdp):
    """Fewer seeds where a run takes minutes."""
    if name == "PSRL":
        return 20 if mdp.n_states <= 64 else 3
    return 8 if mdp.n_states <= 16 else 4 if mdp.n_states <= 64 else 2


def main():
    if not RESULTS.exists():
        RESULTS.write_text(",".join(COLUMNS) + "\n")
    done = {tuple(row[:3]) for row in csv.reader(RESULTS.read_text().splitlines())}
    suite = report_suite()
    for seed in range(20):
        for label, (mdp, _) in suite.items():
            for name in ("PSRL", "IMED-RL"):
                if seed < seed_count(name, mdp) and (label, name, str(seed)) not in done:
                    run = do.simulate(mdp, peer(name, mdp), HORIZON, seed)
                    with RESULTS.open("a") as file:
                        print(label, name, seed, *outcome(mdp, run), sep=",", file=file)


if __name__ == "__main__":
    main()
