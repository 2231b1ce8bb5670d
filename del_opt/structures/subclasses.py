"""A user's subclass of a structure, together with what it inherits.

A subclass's constraints add to those of its parent, without a call to `super`. The parent's closed form and its
membership test know nothing of them, so solvers are given such a structure as an `Extended`.
"""

from typing import Any

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt.errors import StructureError
from del_opt.model.mdp import MDP
from del_opt.structures.base import Distances, Intersection, Structure, lazy_regions, members_within, scope_violation
from del_opt.structures.convex import Convex, constraints_of
from del_opt.structures.cvxpy_view import cvxpy_rows
from del_opt.structures.membership import coordinate_units, dense_laws, membership_tol
from del_opt.structures.region import LazyConstraints, Region, coordinates
from del_opt.structures.scope import Scope

_CONSTRAINING = ("region", "cvxpy_constraints", "lazy_constraints", "branches", "members")


def in_full(structure: Any) -> Any:
    """The structure as solvers must see it. Anything else comes back as it is, for its caller to refuse."""
    if not isinstance(structure, Structure):
        return structure
    parts = tuple(Extended(part) if _adds_constraints(part) else part for part in structure.as_parts())
    if parts == structure.as_parts():
        return structure
    return parts[0] if len(parts) == 1 else Intersection(parts)


def _adds_constraints(structure: Structure) -> bool:
    """Whether a subclass says more than the attributes and the membership test that it inherits."""
    claims_closed_form = structure.splits and structure.defines("splits")
    # Like Tied, a class may say that its region is only its classes written out.
    restates_classes = claims_closed_form and structure.defines("classes")
    has_constraints = structure.defines(*_CONSTRAINING) and not restates_classes
    if structure.defines("violation"):
        return has_constraints or structure.defines("scope") or not claims_closed_form
    keeps_closed_form = claims_closed_form or structure._takes_any_scope
    return has_constraints or (structure.defines("scope") and not keeps_closed_form)


class Extended(Structure, built_in=True):
    """What `own` inherits, intersected with what it adds."""

    def __init__(self, own: Structure) -> None:
        self.own = own
        self.methods = own.methods
        self.freedom = own.freedom
        self.couples_states = own.couples_states or not own.defines("couples_states")

        # A subclass with its own membership test has replaced its parent's region; any other has added to it.
        has_own_test = own.defines("violation")
        self._has_region = own.defines("region")
        self._parent = own._built_in if self._has_region and not has_own_test else None
        self._has_lazy = own.defines("lazy_constraints") and not has_own_test
        self._is_convex = isinstance(own, Convex)  # whose built-in hooks all follow `cvxpy_constraints`
        self._converts = own.defines("cvxpy_constraints") and not self._is_convex

    @property
    def name(self) -> str:
        return self.own.name

    def scope(self, n_states: int, n_actions: int) -> Scope | None:
        return self.own.scope(n_states, n_actions)

    def region(self, mdp: MDP) -> Region:
        inherited = [self._parent.region(self.own, mdp)] if self._parent else []
        converted = [constraints_of(self.own, mdp).region()] if self._converts else []
        return Region.intersection([self.own.region(mdp), *inherited, *converted])

    def lazy_constraints(self, mdp: MDP) -> list[LazyConstraints]:
        return self.own.lazy_constraints(mdp)

    def branches(self, mdp: MDP, pair: int, coupled: bool) -> list[Region]:
        return self.own.branches(mdp, pair, coupled)

    def members(self, mdp: MDP) -> list[MDP] | None:
        return members_within(self, mdp, self.own.members(mdp))

    def classes(self, n_states: int, n_actions: int) -> Ints | None:
        return self.own.classes(n_states, n_actions)

    def distances(self, n_states: int, n_actions: int) -> Distances | None:
        return self.own.distances(n_states, n_actions)

    def violation(self, mdp: MDP, rows: Floats, means: Floats) -> float:
        converted = constraints_of(self.own, mdp).violation(rows, means) if self._converts else 0.0
        inherited = max(self.own.violation(mdp, rows, means), self.freedom.violation(mdp, rows, means))
        of_scope = scope_violation(self, mdp, rows, means)
        return max(inherited, of_scope, self._outside_regions(mdp, rows, means), converted)

    def check(self, mdp: MDP) -> None:
        self.own.check(mdp)
        if self._converts:
            constraints_of(self.own, mdp).check()
        excess = self._outside_regions(mdp, *dense_laws(mdp))
        if excess > membership_tol(mdp):
            raise StructureError(f"the MDP is not in {self.name}: it breaks a constraint by {excess:.3g}")

    def cvxpy_constraints(self, mdp: MDP, rows: Any, means: Any) -> list[Any]:
        # The default hook writes `region` out, but the user's own and that of Convex do not.
        regions = []
        if self._has_region and (self._converts or self._is_convex):
            regions.append(self.own.region(mdp))
        if self._parent and not self._is_convex:
            regions.append(self._parent.region(self.own, mdp))
        unwritten = [each for region in regions for each in cvxpy_rows(region, rows, means)]
        return [*self.own.cvxpy_constraints(mdp, rows, means), *unwritten]

    def forbidden_moves(self, mdp: MDP) -> Bools:
        return self.own.forbidden_moves(mdp)

    def _outside_regions(self, mdp: MDP, rows: Floats, means: Floats) -> float:
        regions = [self.own.region(mdp)] if self._has_region else []
        if self._has_lazy:
            regions += lazy_regions(self, mdp)
        x = coordinates(rows, means)
        units = coordinate_units(mdp, means)
        return max((region.violation(x, units) for region in regions), default=0.0)
