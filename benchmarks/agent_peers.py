"""The published IMED-RL and PSRL on the suite, in our runner. From nothing, it takes about an hour.

pip install --no-deps statisticalrl-learners==2.2507
python benchmarks/agent_peers.py
"""

from functools import partial

from agent_suite import kept_runs, report_suite


def peer(name, mdp):
    from statisticalrl_learners.MDPs_discrete.IMED_RL import IMEDRL
    from statisticalrl_learners.MDPs_discrete.PSRL import PSRL

    return IMEDRL(mdp.n_states, mdp.n_actions) if name == "IMED-RL" else PSRL(mdp.n_states, mdp.n_actions, 0.05)


def seed_count(name, mdp):
    """Fewer seeds where a run is slow."""
    if name == "PSRL":
        return 20 if mdp.n_states <= 64 else 3
    return 8 if mdp.n_states <= 16 else 4 if mdp.n_states <= 64 else 2


def peer_runs():
    suite = report_suite()
    jobs = (
        (label, name, seed, mdp, partial(peer, name, mdp))
        for seed in range(20)
        for label, (mdp, _) in suite.items()
        for name in ("PSRL", "IMED-RL")
        if seed < seed_count(name, mdp)
    )
    return kept_runs("peers", jobs)


if __name__ == "__main__":
    print(peer_runs().groupby(["mdp", "learner"], sort=False).pseudo_regret.describe())
