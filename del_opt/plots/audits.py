"""The evidence that a learner has gathered along a run."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from del_opt._support.arrays import integer
from del_opt.episodic import Episodic
from del_opt.errors import InputError
from del_opt.model.mdp import MDP
from del_opt.plots.legends import legend_below
from del_opt.plots.style import COLOURS, axes_or_new, plain
from del_opt.simulation.audit import audit
from del_opt.simulation.experiment import Experiment
from del_opt.simulation.run import Run
from del_opt.structures.base import Structure

_FIRST_STEP = 10
_TOL = 0.02


def evidence(
    mdp: MDP | Episodic,
    result: Experiment | Run,
    structure: Structure | None = None,
    *,
    points: int = 12,
    time_limit: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the least evidence Σ N KL against a confusing MDP along each run, beside log t, and return the Axes.

    A line is the upper end of `audit`, and its band reaches down to the lower end. A line that stays flat is a learner
    that has stopped testing some alternative. Each run takes so many `points`, and each of those a search of at most
    `time_limit` seconds.
    """
    if not isinstance(result, Experiment | Run):
        raise InputError(f"expected the result of simulate or experiment, not {type(result).__name__}")
    points = integer(points, "points", least=2)
    named = {"evidence": (result,)} if isinstance(result, Run) else result.runs
    ax = axes_or_new(ax)
    entries: list[Artist] = []
    is_drawn = False
    for position, (name, runs) in enumerate(named.items()):
        colour = COLOURS[position % len(COLOURS)]
        for run in runs:
            wanted = np.geomspace(min(_FIRST_STEP, run.steps[-1]), run.steps[-1], points)
            places = np.unique(np.abs(np.log(run.steps[:, None] / wanted)).argmin(axis=0))
            audits = [audit(mdp, run.visits[place], structure, tol=_TOL, time_limit=time_limit) for place in places]
            ends = np.array([(each.lower, each.upper) for each in audits]).T
            lower, upper = np.where(np.isfinite(ends), ends, np.nan)
            entries += ax.plot(run.steps[places], upper, color=colour, marker="o", markersize=3, label=plain(name))
            ax.fill_between(run.steps[places], lower, upper, color=colour, alpha=0.2, linewidth=0)
            is_drawn |= bool(np.isfinite(upper).any())

    steps = run.steps[places][[0, -1]]
    entries += ax.plot(steps, np.log(steps), color="black", linestyle="--", label="log t")
    ax.set(xscale="log", xlabel="step t", ylabel="least evidence Σ N KL", ylim=(0, None))
    legend_below(ax, entries, None if is_drawn else "No confusing MDP was found")
    return ax
