"""The search for T*: which separators run, and in which order."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from del_opt._support.budget import Budget
from del_opt.constants.engine.cutting_planes import cutting_planes
from del_opt.constants.engine.flows import Flows
from del_opt.constants.engine.instance import Instance
from del_opt.constants.engine.master import MasterLP, Upper
from del_opt.constants.engine.search import Options, Outcome, for_upper_bound, run_search
from del_opt.constants.proofs.samples.forms import (
    MOST_FAMILY_STATES,
    MOST_PARAMETERS,
    MOST_TREE_STATES,
    InformationProof,
)
from del_opt.constants.samples.cones import ConeDescents
from del_opt.constants.samples.descent import Descents
from del_opt.constants.samples.enclosures import FirstBound, OneEnclosure
from del_opt.constants.samples.families import StepDescents, ThetaBranching
from del_opt.constants.samples.members import family_in
from del_opt.constants.samples.nearest import NearestModels
from del_opt.constants.samples.parameters import ThetaDescents
from del_opt.constants.samples.problem import Identification
from del_opt.constants.samples.rate_model import RateModel
from del_opt.constants.samples.tables import TableDescents
from del_opt.constants.samples.trees import ValueBranching
from del_opt.constants.separators.members import ListedMembers
from del_opt.errors import MethodError
from del_opt.formulations.network import Network
from del_opt.formulations.question import Question
from del_opt.planning.homes import Homes
from del_opt.structures.factored import factored_in
from del_opt.structures.in_parameters import parametric_in

DEFAULT_WORK = 1e7
"""What a search that is not convex may take if it has no time limit."""
_POLISHING_WORK = 2e5
_POLISHED = 1e-7


@dataclass(frozen=True, eq=False)
class Sampling(Question):
    """The question as the engine sees it: every pair has the gap 1."""

    largest_gap: float = 0.0

    objective: ClassVar[str] = "samples"

    @property
    def spread(self) -> float:
        return self.largest_gap + self.plan.span


def instance_of(problem: Identification, is_online: bool, options: Options) -> Instance:
    """In the terms of K: every pair has the gap 1, none is kept, and each state is a node of its own."""
    available = problem.mdp.available
    nothing = np.zeros(available.shape)
    plan = replace(problem.question.plan, gaps=np.where(available, 1.0, np.inf), gap_errors=nothing, roundings=nothing)
    one_region = np.zeros(len(available), int)
    homes = Homes(kept=nothing > 0, home=one_region - 1, region=one_region)
    question = Sampling(problem.mdp, problem.structure, plan, largest_gap=problem.gaps[problem.rivals].max(initial=0))
    is_flow = is_online and problem.mdp.n_states > 1
    return options.instance(question, Flows(Network.of(question, homes)) if is_flow else None)


def search_for(problem: Identification, instance: Instance, options: Options) -> Outcome:
    reasons = []

    def search(master: MasterLP, budget: Budget) -> bool:
        with budget.enforced():
            if not len(problem.rivals):
                master.offer_upper(Upper.of(instance, np.zeros(len(instance.columns)), InformationProof()))
                return False
            if problem.members is not None:
                confusing = filter(None, map(problem.confusing, problem.members))
                cutting_planes(
                    ListedMembers(
                        master, confusing, lambda each: not problem.verdicts.flaw_in(each), InformationProof()
                    ),
                    budget,
                )
                return False
            will_close = problem.is_convex and not problem.has_no_cones
            budget = budget.with_own_work(np.inf if budget.has_deadline or will_close else DEFAULT_WORK)
            reasons.append(_in_structure(master, problem, budget))
            return budget.is_spent

    return run_search(instance, options, search).if_stalled("".join(reasons))


def _in_structure(master: MasterLP, problem: Identification, budget: Budget) -> str:
    """It returns why the bracket stays open, if that is not for lack of time."""
    has_cones = not problem.has_no_cones
    family = None if has_cones and problem.is_convex else family_in(problem)
    if has_cones and family is None:
        return _narrow(master, ConeDescents(problem) if problem.has_constraints else Descents(problem), budget)
    model = RateModel(master, problem)
    if family is not None:
        cutting_planes(FirstBound(master, problem, model), budget)
        finder = StepDescents(problem, family)
        cutting_planes(ThetaBranching(NearestModels(master, finder, model), finder), budget)
        return finder.why_stalled()

    _without_constraints(master, problem, budget.part(0.3))
    nearest = NearestModels(master, _local_search(problem), model)
    nearest.wanted = max(master.tol / 2, 1e-3)
    cutting_planes(nearest, budget)
    return nearest.why_stalled()


def _local_search(problem: Identification) -> Descents:
    if parametric_in(problem.structure) is not None:
        return ThetaDescents(problem)
    if factored_in(problem.structure) is not None:
        return TableDescents(problem)
    raise MethodError(
        f"with {problem.mdp.reward_model} rewards, T* takes {problem.structure.name} only with up to "
        f"{MOST_PARAMETERS} parameters and {MOST_FAMILY_STATES} states"
    )


def _without_constraints(master: MasterLP, problem: Identification, budget: Budget) -> None:
    """The upper end of the structure that says only what is known and what is tied."""
    with for_upper_bound(master, max(master.tol, 0.01)) as larger:
        _narrow(larger, Descents(problem), budget)


def _narrow(master: MasterLP, finder: Descents, budget: Budget) -> str:
    problem = finder.problem
    model = RateModel(master, problem)
    cutting_planes(FirstBound(master, problem, model), budget)
    nearest = NearestModels(master, finder, model)
    if problem.is_convex:
        cutting_planes(nearest, budget)
        _polish(nearest, budget)
        return nearest.why_stalled()

    has_trees = problem.mdp.n_states <= MOST_TREE_STATES
    nearest.wanted = max(master.tol / 2, 3e-3)
    cutting_planes(nearest, budget.part(0.4))
    enclosure = OneEnclosure(nearest)
    cutting_planes(enclosure, budget.part(0.2 if has_trees else 0.7))
    if isinstance(finder, ConeDescents) and master.gap > 0.3:
        _without_constraints(master, problem, budget.part(0.1 if has_trees else 0.7))
    if has_trees:
        cutting_planes(ValueBranching(nearest), budget)
        return "The search could narrow the bracket no further."
    nearest.wanted = max(master.tol / 2, master.gap / 100)
    cutting_planes(nearest, budget)
    cutting_planes(enclosure, budget)
    return (
        f"With over {MOST_TREE_STATES} states and unknown transitions, the upper end comes from one enclosure, "
        "with no tree."
    )


def _polish(nearest: NearestModels, budget: Budget) -> None:
    """The weights have only half the digits of T*, so a small problem goes on for a moment."""
    master = nearest.master
    tol = master.tol
    if master.is_closed and master.instance.constraints is None and budget.spent < 2 * _POLISHING_WORK:
        master.tol = min(tol, _POLISHED)
        try:
            cutting_planes(nearest, budget.with_own_work(_POLISHING_WORK))
        finally:
            master.tol = tol
