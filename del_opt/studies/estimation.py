"""From a log of transitions to an MDP, and to how sure its regret constant is.

Given how often each pair was tried, its outcomes are independent draws from its law, whatever policy made
the log. So the bootstrap keeps those counts, and redraws the outcomes pair by pair.
"""

import os
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from del_opt._support.arrays import Ints, integer, number, read_only
from del_opt._support.digits import Bounds
from del_opt.constants.claims import Kind, Status
from del_opt.constants.figures import Answer
from del_opt.constants.regret import regret_constant
from del_opt.constants.result import RegretConstant
from del_opt.errors import DelOptWarning, InputError
from del_opt.files.columns import Columns
from del_opt.files.costs import COST_NOTE, model_of_negated
from del_opt.files.logs import checked_log
from del_opt.model.mdp import MDP, annotated
from del_opt.model.rewards import RewardModel
from del_opt.model.validation import Label
from del_opt.structures.base import Structure
from del_opt.studies.cells import FAILED, policy_name, solver_options
from del_opt.studies.log_counts import LogCounts
from del_opt.studies.sweeps import sweep

Log: TypeAlias = pd.DataFrame | str | os.PathLike[str]
_FEW_SAMPLES = 30
_OFTEN = 0.05
_MOST_NAMED = 8


@dataclass(frozen=True, eq=False)
class EstimatedMDP:
    """The MDP under which a log is most likely.

    Attributes:
        mdp: the estimate, whose laws are the frequencies in the log.
        visits: how often the log tries each pair, as (S, A).
        unseen: the (state, action) labels of the pairs that it never tries. They are unavailable in `mdp`,
            unless tied to a pair that it does try.
    """

    mdp: MDP
    visits: Ints
    unseen: tuple[tuple[Label, Label], ...]


@dataclass(frozen=True, eq=False, repr=False)
class ResampledConstant:
    """The regret constant of an estimated MDP, and its spread over resamples of the log.

    Attributes:
        constant: the result of `regret_constant` for the estimate.
        estimate: the MDP that the whole log estimates, with its visit counts.
        interval: the percentile interval of `constant.value`, or of K where the exact method's brackets stay open.
            It is approximate, and no proved bracket.
        level: the share of resamples that the interval covers.
        policy_change_share: the share of resamples whose optimal pairs are not those of the estimate.
        table: a row for each resample, as in a sweep; `policy_change` compares it with the estimate.
        notes: those of `constant`, and any reasons to doubt the interval.
    """

    constant: RegretConstant
    estimate: EstimatedMDP
    interval: tuple[float, float]
    level: float
    policy_change_share: float
    table: pd.DataFrame
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        return f"<ResampledConstant {self._headline}>"

    @property
    def _headline(self) -> str:
        low, high = Bounds(*self.interval).texts(5)
        return (
            f"{Answer.of_result(self.constant).text(5)} ({self.constant.kind}), "
            f"{100 * self.level:g}% interval [{low}, {high}]; the optimal policy changes in "
            f"{self.policy_change_share:.1%} of {len(self.table)} resamples"
        )

    def __str__(self) -> str:
        notes = [f"Note: {note}" for note in self.notes]
        return "\n".join([self._headline, *notes])


def estimate_mdp(
    log: Log,
    structure: Structure | None = None,
    *,
    reward_model: RewardModel | None = None,
    states: Iterable[Label] | None = None,
    actions: Iterable[Label] | None = None,
    columns: Columns = None,
    start: Label | None = None,
    encoding: str | None = None,
) -> EstimatedMDP:
    """Return the `EstimatedMDP` of a log, with a warning that names the pairs never seen.

    p(y|x, a) = N(x, a, y) / N(x, a), where N counts the log's rows, and r(x, a) is the mean of their rewards.

    Args:
        log: a DataFrame or a file with the columns state, action, reward and next_state, or s, a, r and sp.
        structure: pairs that it ties share their data. The estimate is not moved into any other structure.
        reward_model: `Bernoulli()` on [0, 1] unless given. For a log of costs, its range is that of the costs.
        states, actions: all the labels, in order. By default they are those in the log: numbers by value,
            and texts by first appearance. A listed label is real, even NA or one that differs from another in case.
        columns, start, encoding: as in `load_log`.

    >>> log = pd.DataFrame({"state": 0, "action": ["a", "a", "b"], "reward": [1, 0, 0], "next_state": 0})
    >>> estimate = estimate_mdp(log)
    >>> estimate.mdp.rewards.tolist(), estimate.visits.tolist(), estimate.unseen
    ([[0.5, 0.0]], [[2, 1]], ())
    """
    if structure is not None and not isinstance(structure, Structure):
        raise InputError(f"expected a structure such as Tied(...), not {structure!r}")
    reading = {"columns": columns, "start": start, "encoding": encoding}
    counted, reward_model = _counted(log, states, actions, structure, reward_model, reading)
    return _estimate(counted, reward_model)


def resample_constant(
    log: Log,
    structure: Structure | Callable[[MDP], Structure] | None = None,
    method: str = "exact",
    *,
    resamples: int = 200,
    level: float = 0.9,
    seed: int = 0,
    reward_model: RewardModel | None = None,
    states: Iterable[Label] | None = None,
    actions: Iterable[Label] | None = None,
    columns: Columns = None,
    start: Label | None = None,
    encoding: str | None = None,
    store: str | os.PathLike[str] | None = None,
    workers: int = 1,
    client: Any = None,
    progress: bool | None = None,
    tol: float = 1e-4,
    time_limit: float | None = None,
    backend: str = "highs",
    tie_tol: float | None = None,
) -> ResampledConstant:
    """Return a `ResampledConstant`: the regret constant of the MDP that a log estimates, with a bootstrap interval.

    The interval runs from the quantile (1 − level)/2 to the quantile (1 + level)/2 of the resamples' values.
    A resample that fails, or whose value is of another kind than the estimate's, counts at each end of the
    interval with the worst value that it could have. So does one whose bracket the exact method leaves open.

    Args:
        structure: a structure that holds the estimate, or a function that makes one for each resampled MDP.
        level: the share of resamples that the interval covers.

    The other arguments are those of `estimate_mdp` and `sweep`.
    """
    resamples = integer(resamples, "resamples", least=2)
    seed = integer(seed, "seed", least=0)
    level = number(level, "level", above=0, most=1)
    options = solver_options(tol, time_limit, backend, tie_tol)

    fixed = structure if isinstance(structure, Structure) else None
    reading = {"columns": columns, "start": start, "encoding": encoding}
    counted, reward_model = _counted(log, states, actions, fixed, reward_model, reading)
    estimate = _estimate(counted, reward_model)
    constant = regret_constant(*_with_structure(estimate.mdp, structure), method, progress=progress, **options)
    if constant.status is Status.INTERRUPTED:
        raise KeyboardInterrupt

    build = partial(_resampled, counted, reward_model, structure, seed)
    running: dict[str, Any] = {"store": store, "workers": workers, "client": client, "progress": progress}
    table = sweep(build, {"resample": range(resamples)}, method, **running, **options)
    table["policy_change"] = table.policy != policy_name(constant.plan.optimal)

    # The value of an open bracket is only its lower end.
    is_open = (table.method == "exact") & (table.kind == Kind.PARTIAL_BOUND)
    alike = (table.kind == constant.kind) & ~is_open
    share = float(table.policy_change.mean())
    interval = _percentile_interval(table, alike, level)
    doubts = _doubts(counted, table, int((~alike & ~is_open).sum()), share)
    if is_open.any():
        doubts.append(
            f"{is_open.sum()} resample(s) left the bracket on K open; each counts with its lower end at the bottom of "
            "the interval, and with its upper end at the top."
        )
    return ResampledConstant(constant, estimate, interval, level, share, table, (*constant.notes, *doubts))


def _percentile_interval(table: pd.DataFrame, alike: pd.Series, level: float) -> tuple[float, float]:
    """A resample that is not `alike` the estimate counts at each end with the worst value that it could have."""
    lows = table.value.where(alike, table.lower.fillna(0))
    highs = table.value.where(alike, table.upper.fillna(np.inf))
    # Order statistics, since a value between a finite one and inf means nothing.
    low = np.quantile(lows, (1 - level) / 2, method="lower")
    high = np.quantile(highs, (1 + level) / 2, method="higher")
    return float(low), float(high)


def _counted(
    log: Log,
    states: Iterable[Label] | None,
    actions: Iterable[Label] | None,
    structure: Structure | None,
    reward_model: RewardModel | None,
    reading: dict[str, Any],
) -> tuple[LogCounts, RewardModel | None]:
    """The log's counts and the model of its rewards, which are minus any costs. `reading` is for `load_log`."""
    states = _listed(states, "states")
    actions = _listed(actions, "actions")
    rows = checked_log(log, real_states=states or (), real_actions=actions or (), **reading)
    if "cost" not in rows:
        return LogCounts.of(rows, states, actions, structure), reward_model
    negated = model_of_negated(rows.cost.to_numpy(), reward_model)
    counted = LogCounts.of(rows.assign(reward=0 - rows.cost), states, actions, structure)
    return replace(counted, notes=(*counted.notes, COST_NOTE)), negated


def _listed(labels: Iterable[Label] | None, name: str) -> list[Label] | None:
    if labels is None:
        return None
    if isinstance(labels, str | set) or not isinstance(labels, Iterable):
        raise InputError(f"{name} must be a list of labels, not {labels!r}")
    return list(labels)


def _estimate(counted: LogCounts, reward_model: RewardModel | None) -> EstimatedMDP:
    mdp = counted.mdp(counted.counts, reward_model)
    notes = list(counted.notes)
    missing = np.flatnonzero(~mdp.available)
    if missing.size:
        names = ", ".join(map(mdp.pair_name, missing[:_MOST_NAMED]))
        if missing.size > _MOST_NAMED:
            names += f" and {missing.size - _MOST_NAMED} more"
        notes.append(f"The log never tries {names}: they count as unavailable, and K may be far from the true MDP's.")
        warnings.warn(notes[-1], DelOptWarning, stacklevel=3)
    unseen = tuple(map(mdp.pair_labels, np.flatnonzero(counted.visits == 0).tolist()))
    return EstimatedMDP(annotated(mdp, *notes), read_only(counted.visits), unseen)


def _with_structure(mdp: MDP, structure: Any) -> tuple[MDP, Structure | None]:
    if callable(structure):
        return mdp, structure(mdp)
    return mdp, structure


def _resampled(
    counted: LogCounts, reward_model: RewardModel | None, structure: Any, seed: int, resample: int
) -> tuple[MDP, Structure | None]:
    counts = counted.redrawn(np.random.default_rng([seed, resample]))
    return _with_structure(counted.mdp(counts, reward_model), structure)


def _doubts(counted: LogCounts, table: pd.DataFrame, unlike: int, share: float) -> list[str]:
    doubts = []
    few = np.count_nonzero((counted.samples > 0) & (counted.samples < _FEW_SAMPLES))
    if few:
        doubts.append(
            f"{few} pair(s) have fewer than {_FEW_SAMPLES} rows. Resampling cannot show an outcome that the log "
            "lacks, so the interval may be too narrow."
        )
    if share > _OFTEN:
        doubts.append("The log does not settle the optimal policy. A gap may be near 0, where K can be of any size.")
    if unlike:
        failed = int((table.status == FAILED).sum())
        doubts.append(
            f"{failed} resample(s) failed and {unlike - failed} gave another kind of value; they widen the interval."
        )
    return doubts
