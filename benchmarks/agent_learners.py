"""DEL's practical preset against IMED-RL, PSRL and UCRL3: the full table behind docs/benchmarks.md.

    python benchmarks/agent_learners.py [--seeds N]

Runs are kept in results/. From nothing, DEL takes a few minutes, and the published peers an hour.
"""

import pandas as pd
from agent_peers import PEERS, peer_runs, ucrl3_runs
from agent_suite import HORIZON, kept_runs, maker, mean_and_error, report_suite, run_parts, show
from scipy.stats import gmean

SUITE = report_suite()
PLAIN, STRUCTURED = "DEL", "DEL Lipschitz"


def del_runs(seeds):
    """The structure gets half of the seeds, and a fifth on the largest MDPs."""
    jobs = []
    for label, (mdp, structure) in SUITE.items():
        jobs += [(label, PLAIN, seed, mdp, maker(mdp)) for seed in range(seeds)]
        fewer = max(1, seeds // (2 if mdp.n_states <= 64 else 5)) if structure else 0
        jobs += [(label, STRUCTURED, seed, mdp, maker(mdp, structure)) for seed in range(fewer)]
    return kept_runs("learners", jobs)


def table(seeds=20):
    """UCRL3's regret is that of ours. The peers' speeds are those of the published ones."""
    timed = pd.concat([del_runs(seeds), peer_runs()])
    runs = pd.concat([timed[timed.learner != "UCRL3"], ucrl3_runs()])
    groups = runs.groupby(["mdp", "learner"])

    def laid_out(cells):
        return cells.unstack().reindex(index=list(SUITE), columns=[PLAIN, STRUCTURED, *PEERS])

    means = laid_out(groups.pseudo_regret.mean())
    ratios = means[[PLAIN, STRUCTURED]].div(means[PEERS].min(axis=1), axis=0)
    regrets = laid_out(groups.pseudo_regret.agg(lambda each: f"{mean_and_error(each)} ({each.quantile(0.95):,.0f})"))
    shown = regrets.join(ratios.map("{:.2f}".format, na_action="ignore").add_suffix(" / peer"))
    show("Pseudo-regret: mean ± standard error (95th percentile)", shown.fillna("").reset_index())
    seconds = laid_out(timed.groupby(["mdp", "learner"]).seconds.median())
    speeds = (HORIZON / seconds).map(lambda x: f"{float(f'{x:.2g}'):,.0f}", na_action="ignore")
    show("Steps a second", speeds.fillna("").reset_index(names="steps a second"))
    medians = laid_out(groups.pseudo_regret.median())
    compared = {"means": ratios[PLAIN], "medians": medians[PLAIN] / medians[PEERS].min(axis=1)}
    rows = [
        {
            "DEL over the best peer": name,
            "geometric mean": round(gmean(each), 2),
            "without smooth and narrow": round(gmean(each[~each.index.str.match("smooth|narrow")]), 2),
            "largest": round(each.max(), 2),
        }
        for name, each in compared.items()
    ]
    show("With no structure", rows)
    show("Late errors", timed.groupby("learner").late_error.agg(["sum", "size"]).reset_index())
    wrong = groups.wrong_policy.sum()
    show("Wrong policies", wrong[wrong > 0].reset_index())


if __name__ == "__main__":
    run_parts(table)
