"""What every programme starts from: an MDP in a structure, and its plan."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from del_opt.arrays import Floats, Ints, choice
from del_opt.divergences import Laws, Lifted, k_inf, laws_of
from del_opt.errors import InputError
from del_opt.mdp import MDP, require_mdp
from del_opt.planning.planner import Plan, plan
from del_opt.structures.base import METHODS, Structure, require_applies
from del_opt.structures.known import Unstructured
from del_opt.validation import Label


@dataclass(frozen=True, eq=False)
class Question:
    """Pairs are flat indices x*A + a throughout."""

    mdp: MDP
    structure: Structure
    plan: Plan

    @classmethod
    def checked(cls, mdp: MDP, structure: Structure | None, method: str, tie_tol: float | None) -> "Question":
        require_mdp(mdp)
        structure = Unstructured() if structure is None else structure
        require_applies(structure, choice(method, "method", METHODS), mdp.reward_model)
        structure.check(mdp)
        return cls(mdp, structure, plan(mdp, tie_tol=tie_tol))

    @cached_property
    def gaps(self) -> Floats:
        return self.plan.gaps.ravel()

    @cached_property
    def suboptimal(self) -> Ints:
        """The pairs whose rates are the programme's variables."""
        return np.flatnonzero(self.plan.suboptimal)

    @cached_property
    def liftable(self) -> Ints:
        """The suboptimal pairs at states of R: lifting one of them raises the gain."""
        return np.flatnonzero(self.plan.suboptimal & self.plan.recurrent[:, None])

    @property
    def laws(self) -> Laws:
        return laws_of(self.mdp, **self.structure.freedom._asdict())

    @property
    def room_tol(self) -> float:
        """A pair that can pass its target by no more than rounding cannot pass it."""
        return self.plan.rounding

    @cached_property
    def own_lifts(self) -> Lifted:
        """The cheapest way for each of `liftable` to reach its target alone."""
        return k_inf(self.laws, self.plan.bias, self.liftable, self.gaps[self.liftable], self.room_tol)

    def own_lifts_of(self, pairs: Ints | int) -> Lifted:
        """`own_lifts` for some of the liftable pairs."""
        at = np.searchsorted(self.liftable, pairs)
        return Lifted(*(field[at] for field in self.own_lifts))

    @cached_property
    def own_violation(self) -> float:
        """How far rounding puts φ itself outside Φ."""
        return max(0.0, self.structure.violation(self.mdp, self.mdp.dense_kernel(), self.mdp.rewards.ravel()))

    def suboptimal_pair(self, state: Label, action: Label) -> int:
        pair = self.mdp.pair_index(state, action)
        if not self.plan.suboptimal.flat[pair]:
            raise InputError(f"{self.mdp.pair_name(pair)} is optimal or unavailable, so it has no confusing model")
        return pair

    def rates_table(self, rates: Floats) -> Floats:
        """Rates of the suboptimal pairs as (S, A), with inf on the optimal pairs of R."""
        table = np.where(self.plan.optimal & self.plan.recurrent[:, None], np.inf, 0.0)
        table.flat[self.suboptimal] = rates
        return table
