"""How well a learner's visits rule out the MDPs in which it would be wrong.

By the step t, a uniformly good learner has gathered the evidence Σ N(x, a) KL(x, a) ≥ (1 − o(1)) log t against every
confusing MDP, in expectation. That is the constraint of the lower bound, so its least value shows where a learner
explores too little.
"""

from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from del_opt._support.arrays import Floats, finite, number, read_only
from del_opt._support.budget import Budget
from del_opt._support.cutoff import OutOfTime
from del_opt._support.digits import Bounds
from del_opt.constants.bracket import Bracket
from del_opt.constants.claims import Status
from del_opt.constants.engine.search import Options
from del_opt.constants.routes import route_of
from del_opt.constants.routes.base import Route
from del_opt.divergences.witness import Witness
from del_opt.episodic import Episodic, posed
from del_opt.errors import InputError
from del_opt.formulations.question import Question
from del_opt.model.alignment import Axis, aligned, is_labelled
from del_opt.model.labels import spelling
from del_opt.model.mdp import MDP
from del_opt.planning.homes import Homes
from del_opt.simulation.run import Run
from del_opt.structures.base import Structure


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """The least evidence Σ N KL that some visit counts give against a confusing MDP.

    Attributes:
        lower, upper: a bracket on it. Both are inf if no MDP is confusing. `lower` is 0 if its proof would need
            a sample of a pair that was never tried.
        witness: the confusing MDP whose evidence is `upper`, as its differences from `mdp`; None if none was found.
        mdp: the true MDP; for an `Episodic`, its loop.
        counts: N as (S, A).
    """

    lower: float
    upper: float
    witness: Witness | None
    mdp: MDP
    counts: Floats

    @property
    def confusing_model(self) -> MDP | None:
        """The MDP that the counts have ruled out least."""
        return None if self.witness is None else self.witness.to_mdp(self.mdp)

    @property
    def needed(self) -> float:
        """log T for the T steps that were counted: what a uniformly good learner gathers in the long run."""
        return float(np.log(max(self.counts.sum(), 1)))

    def __repr__(self) -> str:
        low, high = Bounds(self.lower, self.upper).texts(4)
        return f"<Audit: evidence from {low} to {high}, where log T is {self.needed:.4g}>"

    def __str__(self) -> str:
        if self.lower == np.inf:
            return "No MDP is confusing, so no exploration is needed."
        low, high = Bounds(self.lower, self.upper).texts(4)
        lines = [f"Evidence   {low} to {high}, where log T is {self.needed:.4g}"]
        if self.witness is not None:
            divergences = self.witness.divergences(self.mdp)
            largest = np.argsort(-divergences, kind="stable")[:5]
            for place, at in enumerate(largest[divergences[largest] > 1e-3 * divergences.max()]):
                pair = self.witness.pairs[at]
                old = f"{self.mdp.rewards.flat[pair]:.4g}"
                new = f"{self.witness.means[at]:.4g}"
                change = "its moves" if old == new else f"mean reward {old} to {new}"
                lines.append(
                    f"{'' if place else 'Changes':11}{self.mdp.pair_name(pair)}: {self.counts.flat[pair]:,.6g} tries, "
                    f"KL {divergences[at]:.4g}, {change}"
                )
        return "\n".join(lines)


def audit(
    mdp: MDP | Episodic,
    counts: Any,
    structure: Structure | None = None,
    *,
    tol: float = 1e-3,
    time_limit: float | None = None,
) -> Audit:
    """Return an `Audit`: the least Σ N KL over the MDPs that are confusing for `mdp` in `structure`.

    Args:
        mdp: the true MDP. For an `Episodic`, the counts are over its loop.
        counts: N(x, a) as (S, A); or a `Run`; or a log, as `load_log` takes it.
        tol, time_limit: as in `regret_constant`, whose search this is.

    Ten tries of the second arm give 10 kl(0.5, 0.9) against its being the better one:

    >>> found = audit(MDP([[[1.0], [1.0]]], [[0.9, 0.5]]), [[990, 10]])
    >>> round(found.lower, 3), round(found.upper, 3), found.confusing_model.rewards.round(3).tolist()
    (5.108, 5.108, [[0.9, 0.9]])
    """
    budget = Budget.of_seconds(np.inf if time_limit is None else number(time_limit, "time_limit", least=0))
    tol = number(tol, "tol", above=0)
    loop, known = posed(mdp, structure)
    question = Question.checked(loop, known, "exact", None)
    table = read_only(_table_of(counts, loop))
    route = route_of(question, "exact")
    route.require(loop.reward_model)
    options = Options(tol, budget=budget.for_size(loop.kernel.nnz), ray=table.ravel())
    found = _searched(route, question, options)
    if found is None:
        return Audit(0.0, np.inf, None, loop, table)

    lower = _least_evidence(found, table)
    columns = found.programme.columns
    rows = found.programme.weights
    if not rows.shape[0]:
        return Audit(lower, np.inf, None, loop, table)
    witness = route.evidence(question, route.witnesses(found, [int((rows @ table.flat[columns]).argmin())]))[0]
    upper = float(witness.information(loop, columns) @ table.flat[columns])
    if lower == 0 < upper and question.structure.distances(*table.shape) is not None:
        # The envelope's rates are informative too, and its rows need no sample of an untried pair.
        with suppress(InputError):
            enveloped = Question.checked(loop, known, "envelope", None)
            lower = _least_evidence(_searched(route_of(enveloped, "envelope"), enveloped, options), table)
    return Audit(min(lower, upper), upper, witness._with(weight=0.0), loop, table)


def _searched(route: Route, question: Question, options: Options) -> Bracket | None:
    try:
        with options.budget.lenient():
            found = route.solve(question, options)
    except OutOfTime:
        return None
    if found.status is Status.INTERRUPTED:
        raise KeyboardInterrupt
    return found


def _least_evidence(found: Bracket | None, counts: Floats) -> float:
    """The upper end's rates η give an information of 1, so counts of at least c η give c."""
    if found is None or not (found.rates.any() or found.upper == 0):
        return 0.0
    question = found.programme.question
    if Homes.of(question.mdp, question.plan).has_one_way_home:  # The search does not cover the states that it drops.
        return 0.0
    needed = found.rates > 0
    return float((counts.flat[found.programme.columns[needed]] / found.rates[needed]).min(initial=np.inf))


def _table_of(counts: Any, mdp: MDP) -> Floats:
    if isinstance(counts, Run):
        counts = counts.visits[-1]
    elif isinstance(counts, str | PathLike) or _is_log(counts, mdp):
        counts = _counted(counts, mdp)
    axes = Axis("state", mdp.state_labels), Axis("action", mdp.action_labels)
    table = finite(aligned(counts, "counts", *axes), "counts").astype(np.float64)
    if table.shape != mdp.available.shape or (table < 0).any():
        raise InputError(f"counts must be {mdp.available.shape} numbers, none of them negative; or a Run, or a log")
    if table[~mdp.available].any():
        raise InputError(
            f"{mdp.pair_name(int(((table > 0) & ~mdp.available).argmax()))} has a count, but is not available"
        )
    return table


def _is_log(counts: Any, mdp: MDP) -> bool:
    """A table of counts has a column for each action."""
    if not (is_labelled(counts) and hasattr(counts, "columns")):
        return False
    return set(map(spelling, counts.columns)) != set(map(spelling, mdp.action_labels))


def _counted(source: Any, mdp: MDP) -> Floats:
    from del_opt.files.logs import checked_log

    log = checked_log(source, real_states=mdp.state_labels, real_actions=mdp.action_labels)
    # The log reads "1" as 1, so labels are matched by their text.
    states, actions = (
        {spelling(label): place for place, label in enumerate(labels)}
        for labels in (mdp.state_labels, mdp.action_labels)
    )
    table = np.zeros(mdp.available.shape)
    times = log["count"] if "count" in log else log.assign(count=1)["count"]
    for (state, action), total in times.groupby([log.state, log.action]).sum().items():
        table.flat[mdp.pair_index(states.get(spelling(state), state), actions.get(spelling(action), action))] += total
    return table
