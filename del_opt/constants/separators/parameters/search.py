"""The searches in θ with flow rows. That of an affine family goes as follows.

1. If no step can lift a column under an interior potential, K = 0.
2. Cutting planes on the steps that a local search finds give the lower bound.
3. Branch and bound proves their rates feasible, or finds a step that the search missed.
4. Where θ is too long for that, the upper bound comes from covering every single lift under the potential, from a
   potential that follows the rewards if θ moves nothing else, or from a learner that knows the rest of the structure
   but not the form of the laws.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats
from del_opt._support.blas_threads import one_blas_thread
from del_opt._support.budget import Budget
from del_opt.constants.engine.cutting_planes import cutting_planes, with_floor
from del_opt.constants.engine.master import MasterLP, Upper
from del_opt.constants.engine.relaxation import solve_relaxation
from del_opt.constants.engine.search import for_upper_bound
from del_opt.constants.proofs.forms import Enumeration, OnePotential
from del_opt.constants.separators.parameters.boxes import MOST_DIMENSIONS, StepBoxes
from del_opt.constants.separators.parameters.chart import work_of_tangent
from del_opt.constants.separators.parameters.curved import CurvedDescent
from del_opt.constants.separators.parameters.descent import Descent
from del_opt.constants.separators.parameters.lift_separator import LiftSeparator
from del_opt.constants.separators.parameters.lifts import Lifts
from del_opt.constants.separators.parameters.moving_network import MovingNetwork
from del_opt.constants.separators.parameters.travel_separators import StepBranching, StepDescent, steps_along_lifts
from del_opt.constants.separators.rewards.separators import AffinePotentialSeparator
from del_opt.constants.separators.rewards.space import reward_space
from del_opt.constants.separators.travel.split_search import SplitSearch
from del_opt.formulations.directions import Directions
from del_opt.structures.parametric import Parametric

_NEARLY_CLOSED = 1.05


def search_affine(directions: Directions, master: MasterLP, budget: Budget) -> bool:
    instance = master.instance
    nothing = Upper.of(instance, np.zeros(len(instance.columns)), Enumeration())
    if not directions.size:
        master.offer_upper(nothing)
        return False
    descent = Descent(MovingNetwork(instance.network, directions))
    if not instance.flows.exist and _is_gainless(descent, budget):
        master.offer_upper(nothing)
        return False
    moves_only_rewards = instance.flows.exist and not directions.family.slopes.any()
    could_go_on = _search_steps(descent, master, budget.part(0.5 if moves_only_rewards else 0.85))
    if moves_only_rewards and not master.is_closed and (space := reward_space(instance.network)):
        with one_blas_thread():
            cutting_planes(AffinePotentialSeparator(master, space), budget.part(0.5))
        could_go_on = could_go_on and _search_steps(descent, master, budget.part(0.85))
    if not master.upper.value <= _NEARLY_CLOSED * master.lower.value:
        _bound_without_theta(master, budget)
    return could_go_on


def search_curved(structure: Parametric, master: MasterLP, budget: Budget) -> bool:
    master.instance.flows.require()
    _bound_without_theta(master, budget.part(0.2))
    if master.is_closed:
        return False
    if not budget.affords(work_of_tangent(master.instance.network, structure)):
        return True
    cutting_planes(CurvedDescent(master, structure, budget), budget)
    return budget.is_spent


def _is_gainless(descent: Descent, budget: Budget) -> bool:
    """Whether it can be proved, with no flow, that no step at all is confusing."""
    moving = descent.moving
    if moving.directions.size > MOST_DIMENSIONS:
        return False
    return StepBoxes(moving, np.zeros(len(moving.network.columns)), 1.0).run(descent.policy, budget).proved


def _search_steps(descent: Descent, master: MasterLP, budget: Budget) -> bool:
    instance = master.instance
    directions = descent.moving.directions
    proof = OnePotential(instance.flows.interior)
    lifts = Lifts(instance.network.question_under(proof.potential), directions)
    if not len(lifts):
        master.offer_upper(Upper.of(instance, np.zeros(len(instance.columns)), proof))
        return False
    floor = _noticing_flow(master, directions)

    def cover_single_lifts(budget: Budget) -> None:
        with for_upper_bound(master, tol=1e-2) as relaxed:
            cutting_planes(LiftSeparator(relaxed, lifts, floor, proof), budget)

    can_branch = directions.size <= MOST_DIMENSIONS
    if not can_branch:
        cover_single_lifts(budget.part(0.3))
    for _ in range(2):  # from the floor, and then from the rates that this leads to
        seeds = steps_along_lifts(descent, lifts, with_floor(master, floor, 0.01), budget)
        cutting_planes(StepDescent(master, descent, floor, seeds), budget)
    if not can_branch:
        return budget.is_spent

    share = budget.part(0.85)
    cutting_planes(StepBranching(master, descent, floor), share)
    could_go_on = share.is_spent
    if not master.upper.value <= _NEARLY_CLOSED * master.lower.value:
        cover_single_lifts(budget)
    return could_go_on


def _noticing_flow(master: MasterLP, directions: Directions) -> Floats:
    """A cheap flow that notices every step."""
    instance = replace(master.instance, constraints=None)
    prices = np.full(instance.question.gaps.size, np.inf)
    prices[instance.columns] = instance.prices
    telling = np.searchsorted(instance.columns, directions.telling_pairs(prices))
    shape = (len(telling), len(instance.columns))
    rows = sparse.csr_array((instance.prices[telling], (np.arange(len(telling)), telling)), shape=shape)
    return solve_relaxation(instance, rows)[0]


def _bound_without_theta(master: MasterLP, budget: Budget) -> None:
    with for_upper_bound(master) as larger:
        SplitSearch(larger, budget).run()
