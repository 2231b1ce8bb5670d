"""What `regret_constant` starts from: an MDP in a structure, and its plan."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from del_opt._support.arrays import Floats, Ints, choice
from del_opt.divergences.laws import Laws
from del_opt.divergences.rounding import Rounding
from del_opt.errors import InputError
from del_opt.formulations.targets import Targets
from del_opt.model.mdp import MDP, require_mdp
from del_opt.model.validation import Label
from del_opt.planning.homes import Homes, regions_of
from del_opt.planning.planner import Plan, plan
from del_opt.structures.base import ALL_METHODS, Distances, Structure, require_applies, scope_of
from del_opt.structures.in_parameters import has_spans, with_span_known, with_spans_identified
from del_opt.structures.known import Unstructured
from del_opt.structures.scope import Scope
from del_opt.structures.subclasses import in_full
from del_opt.structures.support import Avoiding

# The range of gaps, in units of the reward model's scale.
_LEAST = 1e-60
_GREATEST = 1e150


@dataclass(frozen=True, eq=False)
class Question:
    """Pairs are flat indices x*A + a throughout."""

    mdp: MDP
    structure: Structure
    """As solvers must see it."""
    plan: Plan
    stated: Structure | None = None
    """The user's own object."""
    unshifted: "Question | None" = None
    """If the plan has a potential in place of h, the question as it was asked."""

    objective: ClassVar[str] = "regret"
    """What the explicit models call Σ η δ."""

    @classmethod
    def checked(cls, mdp: MDP, structure: Structure | None, method: str, tie_tol: float | None) -> "Question":
        require_mdp(mdp)
        stated = Unstructured() if structure is None else structure
        structure = in_full(stated)
        require_applies(structure, choice(method, "method", ALL_METHODS), mdp.reward_model)
        structure.check(mdp)
        solved = plan(mdp, tie_tol=tie_tol)
        _require_comparable(mdp, solved)
        question = cls(mdp, _simplest(structure, mdp, solved), solved, stated)
        return question.within_reach if method == "partial" else question

    @classmethod
    def of_estimate(cls, mdp: MDP, structure: Structure) -> "Question":
        """That of a learner, whose MDP need not be in the structure."""
        solved = plan(mdp)
        return cls(mdp, _simplest(structure, mdp, solved), solved, structure)

    @cached_property
    def within_reach(self) -> "Question":
        """For programmes with no flow rows. As in those with them, no alternative may lead to a dropped state."""
        if self.plan.recurrent.all():
            return self
        dropped = regions_of(self.mdp) < 0
        return replace(self, structure=self.structure & Avoiding(dropped)) if dropped.any() else self

    @property
    def asked(self) -> "Question":
        return self.unshifted or self

    @cached_property
    def with_theta_known(self) -> "Question":
        """That of a smaller structure, if this one `is_partly_in_parameters`."""
        return replace(self, structure=with_span_known(self.structure))

    @cached_property
    def gaps(self) -> Floats:
        return self.plan.gaps.ravel()

    @cached_property
    def suboptimal(self) -> Ints:
        """The pairs that cost regret."""
        return np.flatnonzero(self.plan.suboptimal)

    @property
    def spread(self) -> float:
        """About the most that a confusing MDP need change a reward."""
        return float(self.gaps[self.suboptimal].max(initial=0)) + self.plan.span

    @cached_property
    def liftable(self) -> Ints:
        """The suboptimal pairs at states of R: lifting one of them raises the gain."""
        return self.suboptimal[self.plan.recurrent[self.suboptimal // self.mdp.n_actions]]

    @cached_property
    def scope(self) -> Scope | None:
        return scope_of(self.structure, self.mdp.available)

    @cached_property
    def laws(self) -> Laws:
        return Laws.of(self.mdp, self.structure.freedom, self.scope)

    @cached_property
    def rounding(self) -> Rounding:
        return Rounding.of_plan(self.mdp, self.plan, self.structure.freedom, self.scope)

    @cached_property
    def targets(self) -> Targets:
        return Targets(
            laws=self.laws,
            bias=self.plan.heights,
            span=self.plan.span,
            gaps=self.gaps,
            levels=np.repeat(self.plan.heights, self.mdp.n_actions),
            lifts=self.gaps - self.rounding.gap_errors,
            liftable=self.liftable,
            rounding=self.rounding,
        )

    def distances(self) -> Distances | None:
        """The structure's ℓ. They are large, so a result that keeps its question does not keep them."""
        return self.structure.distances(self.mdp.n_states, self.mdp.n_actions)

    def classes(self) -> Ints | None:
        return self.structure.classes(self.mdp.n_states, self.mdp.n_actions)

    def suboptimal_pair(self, state: Label, action: Label) -> int:
        return self.checked_suboptimal(self.mdp.pair_index(state, action))

    def checked_suboptimal(self, pair: int) -> int:
        if not self.plan.suboptimal.flat[pair]:
            raise InputError(f"{self.mdp.pair_name(pair)} is optimal or unavailable, so it has no confusing model")
        return pair

    def rates_table(self, rates: Floats) -> Floats:
        """Rates of the suboptimal pairs as (S, A), with inf on the optimal pairs of R."""
        table = np.where(self.plan.optimal & self.plan.recurrent[:, None], np.inf, 0.0)
        table.flat[self.suboptimal] = rates
        return table


def _simplest(structure: Structure, mdp: MDP, solved: Plan) -> Structure:
    """A structure with the same confusing MDPs. In an MDP that falls into parts, no learner sees all kept pairs."""
    if not has_spans(structure, mdp):
        return structure
    homes = Homes.of(mdp, solved)
    return (
        structure
        if homes.n_regions > 1
        else with_spans_identified(structure, mdp, homes.kept & ~homes.dropped[:, None])
    )


def _require_comparable(mdp: MDP, solved: Plan) -> None:
    """A divergence is about the square of a gap over the reward model's scale, and must be a number."""
    gaps = solved.gaps[solved.suboptimal]
    if not gaps.size:
        return
    model = mdp.reward_model
    too_small = gaps.min() / model.scale < _LEAST
    too_large = max(gaps.max(), solved.span) / _GREATEST > model.scale
    if too_small or too_large:
        raise InputError(
            f"the gaps run from {gaps.min():.3g} to {gaps.max():.3g}, and the rewards are {model}: the divergences "
            "would leave the range of double precision. Check the units of both."
        )
