"""Plots of learning: regret over time, and visit counts against the exploration rates."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from del_opt._support.arrays import Floats, Ints, choice, number
from del_opt.constants.claims import Kind, Status
from del_opt.constants.figures import Answer
from del_opt.constants.onset import steps as in_steps
from del_opt.constants.result import RegretConstant
from del_opt.errors import InputError
from del_opt.plots.legends import legend_below
from del_opt.plots.scales import log_scale
from del_opt.plots.style import COLOURS, axes_or_new, plain, rates_name, short_answer
from del_opt.simulation.experiment import Experiment
from del_opt.simulation.run import Run

_HATCHED: dict[str, Any] = {
    "facecolor": (0, 0, 0, 0.04),
    "edgecolor": "0.7",
    "hatch": "///",
    "linewidth": 0,
    "zorder": 0,
}
_EARLY: dict[str, Any] = {"color": "#FFF7E0", "linewidth": 0, "zorder": -1}
_LEAST_VISITS = 1e-3
_MEANINGS = {
    Kind.EXACT: "K is the regret constant",
    Kind.UPPER_ESTIMATE: "K is an upper estimate",
    Kind.PARTIAL_BOUND: "K is a partial bound",
    Kind.UNPROVED: "K proves nothing here",
}


def regret(
    result: Experiment | Run,
    constant: RegretConstant | None = None,
    *,
    gamma: float | None = None,
    band: str = "deviation",
    realised: bool = False,
    log_time: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw each agent's mean pseudo-regret Σ δ(X_t, A_t) over time, and return the Axes.

    The `band` is one standard "deviation" or "error". `realised` draws g t minus the rewards instead.
    With a `constant` it draws K log t, and with `gamma` also (1 + γ) K log t. Both are slopes for large t:
    a good learner can lie below them at any horizon that can be run. An open bracket on K is a hatched band, which
    may run off the top. The steps before the constant's `onset`, where K log t does not apply yet, are tinted.
    A result under `constraints` is not K, and is drawn as C log t.
    """
    named = _named_runs(result)
    band = choice(band, "band", ("deviation", "error"))
    ax = axes_or_new(ax)

    entries: list[Artist] = []
    for position, (name, runs) in enumerate(named.items()):
        steps = runs[0].steps
        colour = COLOURS[position % len(COLOURS)]
        curves = np.array([run.regret if realised else run.pseudo_regret for run in runs])
        mean = curves.mean(axis=0)
        entries += ax.plot(steps, mean, color=colour, label=plain(name))
        if len(runs) > 1:
            width = curves.std(axis=0, ddof=1)
            if band == "error":
                width /= np.sqrt(len(runs))
            ax.fill_between(steps, mean - width, mean + width, color=colour, alpha=0.2, linewidth=0)

    if constant is not None:
        line = _checked(constant).value * np.log(steps)
        symbol = _symbol(constant)
        entries += ax.plot(steps, line, "k--", linewidth=1, label=f"{symbol} log t ({_meaning(constant)})")
        if gamma is not None:
            scaled = (1 + number(gamma, "gamma", least=0)) * line
            entries += ax.plot(steps, scaled, "k:", linewidth=1, label=f"(1 + γ) {symbol} log t, γ = {gamma:g}")
        entries += _draw_bracket(ax, steps, constant)
        entries += _draw_onset(ax, steps, constant)

    ax.set(xlabel="step t", ylabel="regret" if realised else "pseudo-regret", xscale="log" if log_time else "linear")
    if not realised:
        ax.set_ylim(bottom=0)
    legend_below(ax, entries)
    return ax


def _draw_bracket(ax: Axes, steps: Ints, constant: RegretConstant) -> list[Artist]:
    """A band from `lower` to `upper`, if the search left them apart. Returns its entry for the legend."""
    if not Answer.of_result(constant).is_open:
        return []
    highest = ax.get_ylim()[1]
    ends = np.outer([constant.lower, constant.upper if np.isfinite(constant.upper) else 0], np.log(steps))
    if np.isinf(constant.upper):
        ends[1] = highest
        ax.set_ylim(top=highest)
    band = ax.fill_between(steps, *ends, label=f"bracket on {_symbol(constant)} log t", **_HATCHED)
    # A wide bracket must not flatten the curves.
    if ends.max() > 2 * highest:
        ax.set_ylim(top=2 * highest)
    return [band]


def _draw_onset(ax: Axes, steps: Ints, constant: RegretConstant) -> list[Artist]:
    """A tint up to the onset, and a line there if the run gets so far. Returns the entries for the legend."""
    # A search that stopped with no upper end has found no rates to go by.
    has_rates = constant.upper < np.inf or constant.status == Status.SOLVED
    onset = constant.onset if has_rates else np.nan
    caution = f"{_symbol(constant)} is a slope as t → ∞"  # So even after the onset, regret may lie below the line.
    if np.isnan(onset):
        return [Patch(visible=False, label=f"onset unknown; {caution}")]
    if onset <= steps[0]:
        return []
    if onset > steps[-1]:
        label = f"all before the onset ({in_steps(onset)}); {caution}"
        return [ax.axvspan(steps[0], steps[-1], label=label, **_EARLY)]
    ax.axvline(onset, color=COLOURS[4], linewidth=1)
    return [ax.axvspan(steps[0], onset, label=f"before the onset ({in_steps(onset)}); {caution}", **_EARLY)]


def _symbol(constant: RegretConstant) -> str:
    return "C" if constant.kind == Kind.CONSTRAINED else "K"


def _meaning(constant: RegretConstant) -> str:
    answer = Answer.of_result(constant)
    if constant.kind == Kind.CONSTRAINED:
        return f"C is the cost under your constraints, {short_answer(answer)}"
    if not answer.is_open:
        return f"{_MEANINGS[constant.kind]}, {short_answer(answer)}"
    end = "lower" if constant.value < constant.upper else "upper"
    return f"the {end} end of K, {short_answer(answer)}"


def visits(
    result: Experiment | Run,
    constant: RegretConstant,
    *,
    gamma: float | None = None,
    log: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw the mean N(x, a) / log T of each suboptimal pair against its rate η*, and return the Axes.

    If the rates are a flow, every pair that it counts is drawn, with or without a gap.
    A line shows where they agree. With `gamma`, another shows N = (1 + γ) η* log T.
    With `log`, both axes are logarithmic, and still show 0. A rate that asks for under 0.001 visits is drawn at 0.
    """
    named = _named_runs(result)
    rates = _checked(constant).rates
    first = next(iter(named.values()))[0]
    if first.visits.shape[1:] != rates.shape or first.steps[-1] < 2:
        raise InputError("the visits plot needs runs of at least two steps on the MDP of the constant")
    programme = constant.programme
    pairs = programme.question.suboptimal if programme.flow is None else programme.columns
    eta = rates_name(constant)
    log_horizon = np.log(first.steps[-1])
    wanted = rates.ravel()[pairs]
    # The exact search leaves a trace of exploration everywhere, which would stretch the scale.
    wanted = np.where(wanted * log_horizon < _LEAST_VISITS, 0, wanted) if log else wanted

    ax = axes_or_new(ax)
    entries: list[Artist] = []
    values = [wanted]
    for position, (name, runs) in enumerate(named.items()):
        seen = np.mean([run.visits[-1].ravel()[pairs] for run in runs], axis=0) / log_horizon
        colour = COLOURS[position % len(COLOURS)]
        entries.append(ax.scatter(wanted, seen, s=22, color=colour, alpha=0.75, label=plain(name), clip_on=False))
        values.append(seen)
    low, high = _scale_alike(ax, np.concatenate(values), log)

    # Near 0 a logarithmic axis bends these lines, so they take many points.
    along = np.r_[low, np.geomspace(low or min(high, _LEAST_VISITS) / 100, high, 200)]
    entries += ax.plot(along, along, "k--", linewidth=1, label=f"N = {eta} log T")
    if gamma is not None:
        slope = 1 + number(gamma, "gamma", least=0)
        entries += ax.plot(along, slope * along, "k:", linewidth=1, label=f"N = (1 + γ) {eta} log T")

    ax.set(xlabel=f"{eta}(x, a), {constant.method} method", ylabel=f"N(x, a) / log T at T = {first.steps[-1]:,}")
    legend_below(ax, entries)
    return ax


def _scale_alike(ax: Axes, values: Floats, log: bool) -> tuple[float, float]:
    """Give both axes one scale, and the limits that it returns."""
    values = values[np.isfinite(values)]
    values = values if values.any() else np.array([0.0, 1.0])
    limits = (values.min() / 1.5, 1.5 * values.max()) if log else (0, 1.05 * values.max())
    ax.set(xlim=limits, ylim=limits)
    if log:
        log_scale(ax, "x", values)
        log_scale(ax, "y", values)
    low, high = ax.get_xlim()
    return max(low, 0), high


def _named_runs(result: Experiment | Run) -> Mapping[str, Sequence[Run]]:
    if not isinstance(result, Experiment | Run):
        raise InputError(f"expected the result of experiment or simulate, not {type(result).__name__}")
    return result.runs if isinstance(result, Experiment) else {f"seed {result.seed}": [result]}


def _checked(constant: RegretConstant) -> RegretConstant:
    if not isinstance(constant, RegretConstant):
        raise InputError(f"constant must be the result of regret_constant, not {type(constant).__name__}")
    return constant
