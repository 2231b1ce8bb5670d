"""The published IMED-RL, PSRL and UCRL3 in our runner, and the check of `do.baselines` against them.

    pip install --no-deps statisticalrl-learners==2.2507
    python benchmarks/agent_peers.py [regrets] [plans]

Runs are kept in results/. From nothing, it takes over an hour.
"""

import contextlib
import io
import sys
from functools import partial

import numpy as np
from agent_suite import BASELINES, HORIZON, kept_rows, kept_runs, regrets_at, report_suite, show, travel_suite
from scipy.stats import gmean, mannwhitneyu

import del_opt as do
from del_opt.baselines.base import Counts
from del_opt.baselines.ucrl3 import optimistic_values

PEERS = list(BASELINES)


def peer(name, mdp):
    np.infty = np.inf  # UCRL3 was written for NumPy 1
    from statisticalrl_learners.MDPs_discrete.IMED_RL import IMEDRL
    from statisticalrl_learners.MDPs_discrete.PSRL import PSRL
    from statisticalrl_learners.MDPs_discrete.UCRL3 import UCRL3_lazy

    if name == "IMED-RL":
        return IMEDRL(mdp.n_states, mdp.n_actions)
    return {"PSRL": PSRL, "UCRL3": UCRL3_lazy}[name](mdp.n_states, mdp.n_actions, 0.05)


def seed_count(name, mdp):
    """Fewer seeds where a run is slow."""
    if name == "UCRL3":
        return 4 if mdp.n_states <= 6 else 1 if mdp.n_states <= 16 else 0
    if name == "PSRL":
        return 20 if mdp.n_states <= 64 else 3
    return 8 if mdp.n_states <= 16 else 4 if mdp.n_states <= 64 else 2


def peer_runs():
    """The published learners on `report_suite`."""
    jobs = (
        (label, name, seed, mdp, partial(peer, name, mdp))
        for label, (mdp, _) in report_suite().items()
        for name in PEERS
        for seed in range(seed_count(name, mdp))
    )
    with contextlib.redirect_stdout(io.StringIO()):  # They print whenever an iteration does not converge.
        return kept_runs("peers", jobs)


def ucrl3_runs():
    """Our UCRL3 on `report_suite`, since the published one is too slow for it."""
    jobs = (
        (label, "UCRL3", seed, partial(regrets_at, [HORIZON], mdp, "UCRL3", seed))
        for label, (mdp, _) in report_suite().items()
        for seed in range(20 if mdp.n_states <= 32 else 5 if mdp.n_states <= 64 else 2)
    )
    return kept_rows("ucrl3", ["pseudo_regret"], jobs)


def regrets():
    """A rank test for each MDP of at most 16 states on which the published learner has at least four runs."""
    mdps = {label: mdp for label, (mdp, _) in report_suite().items() if mdp.n_states <= 16}
    published = peer_runs()
    rows = []
    for name, kind in BASELINES.items():
        theirs = published[(published.learner == name) & published.mdp.isin(mdps)]
        labels = [label for label, runs in theirs.groupby("mdp") if len(runs) >= 4]
        jobs = (
            (label, name, seed, mdps[label], partial(kind, *mdps[label].rewards.shape))
            for label in labels
            for seed in range(20)
        )
        ours = kept_runs("baselines", jobs)
        both = [(ours[ours.mdp == label], theirs[theirs.mdp == label]) for label in labels]
        medians = [mine.pseudo_regret.median() / other.pseudo_regret.median() for mine, other in both]
        rows.append(
            {
                "learner": name,
                "MDPs": len(labels),
                "ratio of medians": gmean(medians),
                "least p-value": min(mannwhitneyu(*(runs.pseudo_regret for runs in pair)).pvalue for pair in both),
                "steps a second": round(HORIZON / ours.seconds.median()),
                "speed-up": round(gmean([other.seconds.median() / mine.seconds.median() for mine, other in both])),
            }
        )
    show("do.baselines over the published learners", rows)


def plans():
    """UCRL3 plans with no random numbers, so ours can be held against each plan of a published run."""
    suite = travel_suite()
    rows = []
    for label in ("SixArms", "corridor 6", "slippery chain 20", "replacement 10", "inventory 5"):
        learner = peer("UCRL3", suite[label])
        agreements = []
        learner.new_episode = partial(_plan_twice, learner, learner.new_episode, agreements)
        with contextlib.redirect_stdout(io.StringIO()):
            do.simulate(suite[label], learner, 10_000, progress=False)
        rows.append({"mdp": label, "plans": len(agreements), "agree": sum(agreements)})
    show("Plans of UCRL3 whose every action is greedy in ours too", rows)


def _plan_twice(learner, new_episode, agreements):
    new_episode()
    moves = np.zeros((learner.nS, learner.nA, learner.nS))
    for pair, row in np.ndenumerate(learner.p_estimate):
        moves[pair][list(row)] = np.round(learner.Nk[pair] * np.array(list(row.values())))
    tries = learner.Nk.astype(float)
    wins = (tries * learner.r_meanestimate).clip(0, tries)
    values = optimistic_values(Counts(tries >= 0, tries, wins, moves, 0.0, 1.0), learner.t)
    is_greedy = values >= values.max(axis=1, keepdims=True) - 1e-9
    agreements.append(is_greedy[learner.policy > 0].all())


if __name__ == "__main__":
    parts = {"regrets": regrets, "plans": plans}
    for part in sys.argv[1:] or parts:
        parts[part]()
