"""DEL's practical preset against IMED-RL, PSRL and UCRL3: the full tables behind docs/benchmarks.md.

    python benchmarks/agent_learners.py [table] [loose] [lock-in] [options]

"table" also prints the agent's speed table.
Runs are kept in results/. From nothing, the four parts take about 20 minutes, and the peers an hour.
"""

import sys
from dataclasses import replace

import pandas as pd
from agent_peers import PEERS, peer_runs, port_runs
from agent_suite import HORIZON, compile_first, kept_runs, maker, mean_and_error, report_suite, show
from scipy.stats import gmean

import del_opt as do

SEEDS = 20
SUITE = report_suite()
PLAIN, STRUCTURED, LOOSE, UNEASED = "DEL", "DEL Lipschitz", "DEL loose", "DEL easing=0"


def del_runs(labels, learners, seeds):
    def maker_for(learner, mdp, given):
        if learner == LOOSE:
            return maker(mdp, replace(given, L=10 * given.L, L_action=10 * given.L_action))
        if learner == UNEASED:
            return maker(mdp, easing=0.0)
        return maker(mdp, given if learner == STRUCTURED else None)

    jobs = (
        (label, learner, seed, SUITE[label][0], maker_for(learner, *SUITE[label]))
        for seed in range(seeds)
        for label in labels
        for learner in learners
        if learner in (PLAIN, UNEASED) or SUITE[label][1]
    )
    runs = kept_runs("learners", jobs)
    return runs[runs.mdp.isin(labels) & runs.learner.isin(learners) & (runs.seed < seeds)]


def table():
    """UCRL3's regret is its port's, since the published one is too slow for 20 seeds. All speeds are the published."""
    timed = pd.concat([del_runs(list(SUITE), [PLAIN, STRUCTURED], SEEDS), peer_runs()])
    runs = pd.concat([timed[timed.learner != "UCRL3"], port_runs().query("learner == 'UCRL3'")])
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


def loose():
    labels = [label for label, (mdp, structure) in SUITE.items() if structure and 4 < mdp.n_states <= 64]
    means = del_runs(labels, [PLAIN, LOOSE], SEEDS).pivot_table("pseudo_regret", "mdp", "learner", sort=False)
    show("L ten times too large", means.round().assign(ratio=(means[LOOSE] / means[PLAIN]).round(2)).reset_index())


def lock_in():
    by_default = del_runs(["noisy two-cluster 4", "narrow 24", "narrow 64"], [PLAIN, STRUCTURED], 100)
    runs = pd.concat([by_default, del_runs(["narrow 64"], [UNEASED], 100)])
    columns = {"runs": ("seed", "size"), **{name: (name, "sum") for name in ("wrong_policy", "late_error")}}
    columns["pseudo_regret"] = ("pseudo_regret", mean_and_error)
    show("Lock-in", runs.groupby(["mdp", "learner"], sort=False).agg(**columns).reset_index())


def vanishing_zeta(t):
    return t**-0.5


def options():
    """Each option is set back to the paper's rule, alone."""
    paper = do.Settings()
    undone = ("threshold", "easing", "patience", "optimism", "trust_leaders", "pooling", "top_up", "gamma", "travel")
    variants = {"practical": {}} | {f"{name}={getattr(paper, name)!r}": {name: getattr(paper, name)} for name in undone}
    variants["patience=1.0, trust_leaders=False"] = {"patience": 1.0, "trust_leaders": False}
    variants["zeta=1/sqrt(t)"] = {"zeta": vanishing_zeta}
    labels = ["two-cluster 16", "noisy two-cluster 64", "smooth 16x4", "RiverSwim 6", "sparse random 30x3"]
    jobs = (
        (label, name, seed, SUITE[label][0], maker(*SUITE[label], **changes))
        for seed in range(10)
        for label in labels
        for name, changes in variants.items()
    )
    cells = kept_runs("options", jobs).groupby(["learner", "mdp"]).pseudo_regret.agg(mean_and_error).unstack()
    show(
        "One option changed, with the envelope where there is a structure",
        cells.loc[list(variants), labels].reset_index(),
    )


if __name__ == "__main__":
    compile_first()
    parts = {"table": table, "loose": loose, "lock-in": lock_in, "options": options}
    for part in sys.argv[1:] or parts:
        parts[part]()
