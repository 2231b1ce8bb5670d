"""What every programme starts from: an MDP in a structure, and its plan."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from del_opt._support.arrays import Floats, Ints, choice
from del_opt.divergences.k_inf import Laws, Lifted, k_inf, laws_of
from del_opt.errors import InputError
from del_opt.formulations.rounding import Rooms, rooms_of
from del_opt.model.mdp import MDP, require_mdp
from del_opt.model.validation import Label
from del_opt.planning.planner import Plan, plan
from del_opt.structures.base import METHODS, Structure, require_applies
from del_opt.structures.known import Unstructured
from del_opt.structures.subclasses import in_full

_LEAST = 1e-60
_GREATEST = 1e150  # gaps, in units of the reward model's scale


@dataclass(frozen=True, eq=False)
class Question:
    """Pairs are flat indices x*A + a throughout."""

    mdp: MDP
    structure: Structure
    """As solvers must see it."""
    plan: Plan
    stated: Structure | None = None
    """The user's own object."""

    @classmethod
    def checked(cls, mdp: MDP, structure: Structure | None, method: str, tie_tol: float | None) -> "Question":
        require_mdp(mdp)
        stated = Unstructured() if structure is None else structure
        structure = in_full(stated)
        require_applies(structure, choice(method, "method", METHODS), mdp.reward_model)
        structure.check(mdp)
        solved = plan(mdp, tie_tol=tie_tol)
        _require_comparable(mdp, solved)
        return cls(mdp, structure, solved, stated)

    def with_ties_up_to(self, tie_tol: float) -> "Question":
        return replace(self, plan=plan(self.mdp, tie_tol=tie_tol))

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

    @cached_property
    def gap_errors(self) -> Floats:
        return self.plan.gap_errors.ravel()

    @cached_property
    def least_gaps(self) -> Floats:
        """What the gaps are at least. Rates that guard against lifts of this size are surely feasible."""
        return self.gaps - self.gap_errors

    @cached_property
    def rooms(self) -> Rooms:
        return rooms_of(self.mdp, self.plan, self.structure.freedom)

    def lift(self, pairs: Ints, beyond: Floats | float = 0.0) -> Lifted:
        """The cheapest way for each pair alone to end `beyond` above its target."""
        lifts = self.gaps[pairs] + beyond
        rooms = self.rooms.known[pairs] - beyond
        return k_inf(self.laws, self.plan.heights, pairs, lifts, rooms=rooms)

    @cached_property
    def own_lifts(self) -> Lifted:
        """The cheapest way for each of `liftable` to reach its target alone, taken at its lowest."""
        pairs = self.liftable
        rooms = self.rooms
        known = rooms.known[pairs] + rooms.errors[pairs]
        return k_inf(self.laws, self.plan.heights, pairs, self.least_gaps[pairs], rooms.tolerances[pairs], known)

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


def _require_comparable(mdp: MDP, solved: Plan) -> None:
    """A divergence is about the square of a gap over the reward model's scale, and must be a number."""
    gaps = solved.gaps[solved.suboptimal]
    model = mdp.reward_model
    if gaps.size and (gaps.min() / model.scale < _LEAST or max(gaps.max(), solved.span) / _GREATEST > model.scale):
        raise InputError(
            f"the gaps run from {gaps.min():.3g} to {gaps.max():.3g}, and the rewards are {model}: the divergences "
            "would leave the range of double precision. Check the units of both."
        )
