"""What a claim is about: an MDP φ, a structure Φ, and a solution of φ's Bellman equation

    g + h(x) = max_a r(x, a) + p(·|x, a)·h,   with the gaps   δ(x, a) = g + h(x) − r(x, a) − p(·|x, a)·h.

The planner finds g, h and δ, and `bellman_flaws` confirms them. Pairs are flat indices x*A + a throughout.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, entry_rows, totals_by
from del_opt.divergences.held_rows import mean_steps
from del_opt.divergences.k_inf import Lifted, k_inf
from del_opt.divergences.laws import Laws
from del_opt.divergences.rounding import Rounding
from del_opt.model.mdp import MDP
from del_opt.model.validation import FLOAT64
from del_opt.planning.homes import Homes
from del_opt.planning.planner import Plan
from del_opt.structures.base import Structure, scope_of
from del_opt.structures.in_parameters import with_span_known
from del_opt.structures.scope import Scope

ROUNDING = 1e-9
"""The relative error that a sum of rates or weights is allowed."""


@dataclass(frozen=True, eq=False)
class Setting:
    mdp: MDP
    structure: Structure
    plan: Plan

    @cached_property
    def gaps(self) -> Floats:
        return self.plan.gaps.ravel()

    @cached_property
    def least_gaps(self) -> Floats:
        """The least that the true gaps can be."""
        return self.gaps - self.rounding.gap_errors

    @cached_property
    def suboptimal(self) -> Ints:
        return np.flatnonzero(self.plan.suboptimal)

    @cached_property
    def liftable(self) -> Ints:
        """The suboptimal pairs at the states that optimal play returns to. Lifting one of them raises the gain."""
        return self.suboptimal[self.plan.recurrent[self.suboptimal // self.mdp.n_actions]]

    @cached_property
    def homes(self) -> Homes:
        return Homes.of(self.mdp, self.plan)

    @cached_property
    def scope(self) -> Scope | None:
        return scope_of(self.structure, self.mdp.available)

    @cached_property
    def classes(self) -> Ints | None:
        """Pairs with the same number are tied."""
        return self.structure.classes(*self.mdp.available.shape)

    @cached_property
    def laws(self) -> Laws:
        return Laws.of(self.mdp, self.structure.freedom, self.scope)

    @cached_property
    def rounding(self) -> Rounding:
        return Rounding.of_plan(self.mdp, self.plan, self.structure.freedom, self.scope)

    @cached_property
    def own_violation(self) -> float:
        """How far rounding puts φ itself outside Φ."""
        return max(0.0, self.structure.violation(self.mdp, self.mdp.dense_kernel(), self.mdp.rewards.ravel()))

    @cached_property
    def with_theta_known(self) -> "Setting":
        """That of a smaller structure, if this one `is_partly_in_parameters`."""
        return replace(self, structure=with_span_known(self.structure))

    def cheapest_lifts(self, pairs: Ints) -> Lifted:
        """K_inf(j; τ(j)) of each pair alone. It is inf if the pair cannot pass its target by more than rounding."""
        rounding = self.rounding
        rooms = rounding.rooms[pairs] + rounding.target_errors[pairs]
        return k_inf(self.laws, self.plan.heights, pairs, self.least_gaps[pairs], rounding.tolerances[pairs], rooms)

    def ceilings(self, bias: Floats) -> Floats:
        """The most by which r + p·bias can rise at each pair, if its law may change as far as it is not known."""
        laws = self.laws
        owners = entry_rows(laws.rows.indptr)
        free = laws.free_chances()
        depths = np.where(free > 0, laws.tops(bias)[owners] - bias[laws.rows.next_states], 0)
        of_rewards = np.where(laws.free_rewards, laws.reward_model.high - laws.means, 0)
        return totals_by(owners, free * depths, len(laws.means)) + of_rewards

    def excesses(self, pairs: Ints, rows: sparse.csr_array, means: Floats) -> Floats:
        """r_ψ + p_ψ·h − g − h(x): by how much each of `pairs` passes its target, if it has this row and mean."""
        mdp = self.mdp
        heights = self.plan.heights
        states = pairs // mdp.n_actions
        lifts = means - mdp.rewards.ravel()[pairs] + mean_steps(rows - mdp.kernel[pairs], heights, states)
        # A difference from a huge penalty would have no digits.
        outright = means - self.plan.gain + mean_steps(rows, heights, states)
        return np.where(self.rounding.penalised[pairs], outright, lifts - self.gaps[pairs])


def bellman_flaws(mdp: MDP, plan: Plan) -> Iterator[str]:
    """The gaps are those of g and h to within their rounding, none is negative, and each state has one that is 0."""
    pairs = np.flatnonzero(mdp.available)
    states = pairs // mdp.n_actions
    rows = mdp.kernel[pairs]
    means = mdp.rewards.ravel()[pairs]
    gaps = plan.gaps.ravel()[pairs]
    misses = np.abs(plan.gain - means - mean_steps(rows, plan.heights, states) - gaps)

    heights = np.abs(plan.heights)
    sizes = abs(plan.gain) + np.abs(means) + heights[states] + rows @ heights
    roundings = (plan.roundings + plan.gap_errors).ravel()[pairs]
    allowed = 64 * FLOAT64 * sizes + 4 * roundings + plan.largest_tie * (gaps == 0)
    wrong = ~((misses <= allowed) & (gaps >= 0) & np.isin(states, states[gaps == 0]))
    if wrong.any():
        yield f"the planner's gain and bias do not solve the Bellman equation at {mdp.pair_name(pairs[wrong.argmax()])}"
