"""A user's subclass, with all that it says.

The library's classes take short cuts, such as a closed form or a membership test of their own, which know
nothing of the constraints that a subclass adds. Solvers therefore see such a subclass through `Extended`.
"""

from typing import Any

from del_opt._support.arrays import Floats, Ints
from del_opt.errors import StructureError
from del_opt.model.mdp import MDP
from del_opt.structures.base import Distances, Intersection, Structure, lazy_regions, members_within, scope_violation
from del_opt.structures.convex import Convex, written_out
from del_opt.structures.cvxpy_view import cvxpy_rows
from del_opt.structures.known import PairByPair
from del_opt.structures.membership import coordinate_units, dense_laws, membership_tol
from del_opt.structures.region import LazyConstraints, Region, coordinates
from del_opt.structures.scope import Scope

_CONSTRAINING = {"region", "cvxpy_constraints", "lazy_constraints", "branches", "members"}


def in_full(structure: Any) -> Any:
    """The structure as solvers must see it. Anything else comes back as it is."""
    if isinstance(structure, Intersection):
        parts = tuple(map(in_full, structure.parts))
        return structure if parts == structure.parts else Intersection(parts)
    if not isinstance(structure, Structure):
        return structure

    hooks = _own_hooks(structure)
    # Like Tied, a class may say that its region is only its classes written out.
    restates_classes = structure.splits and {"splits", "classes"} <= hooks
    adds_constraints = bool(hooks & _CONSTRAINING) and not restates_classes
    hides_scope = "scope" in hooks and type(structure).violation not in (Structure.violation, PairByPair.violation)
    return Extended(structure, hooks) if adds_constraints or hides_scope else structure


def is_ours(kind: type) -> bool:
    return kind.__module__.startswith("del_opt.")


def _own_hooks(structure: Structure) -> set[str]:
    """The names that the user's classes or the object itself define."""
    own = [kind for kind in type(structure).__mro__ if not is_ours(kind)]
    return {name for holder in (*own, structure) for name in vars(holder)}


class Extended(Structure):
    """What `own` inherits, intersected with what it adds."""

    def __init__(self, own: Structure, hooks: set[str]) -> None:
        self.own = own
        self.methods = own.methods
        self.freedom = own.freedom
        self.couples_states = own.couples_states or "couples_states" not in hooks

        parent = next(kind for kind in type(own).__mro__ if is_ours(kind))
        # A subclass with its own membership test has replaced its parent's region; any other has added to it.
        adds_to_parent = "region" in hooks and "violation" not in hooks
        self._parent: Any = parent if adds_to_parent else None
        self._has_region = "region" in hooks
        self._in_cvxpy = "cvxpy_constraints" in hooks or isinstance(own, Convex)
        self._converts = "cvxpy_constraints" in hooks and not isinstance(own, Convex)
        self._has_lazy = "lazy_constraints" in hooks and "violation" not in hooks

    @property
    def name(self) -> str:
        return self.own.name

    def scope(self, n_states: int, n_actions: int) -> Scope | None:
        return self.own.scope(n_states, n_actions)

    def region(self, mdp: MDP) -> Region:
        inherited = [self._parent.region(self.own, mdp)] if self._parent else []
        converted = [written_out(self.own, mdp).region()] if self._converts else []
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
        converted = written_out(self.own, mdp).violation(rows, means) if self._converts else 0.0
        inherited = max(self.own.violation(mdp, rows, means), self.freedom.violation(mdp, rows, means))
        of_scope = scope_violation(self, mdp, rows, means)
        return max(inherited, of_scope, self._outside_regions(mdp, rows, means), converted)

    def check(self, mdp: MDP) -> None:
        self.own.check(mdp)
        if self._converts:
            written_out(self.own, mdp).check()
        excess = self._outside_regions(mdp, *dense_laws(mdp))
        if excess > membership_tol(mdp):
            raise StructureError(f"the MDP is not in {self.name}: it breaks a constraint by {excess:.3g}")

    def cvxpy_constraints(self, mdp: MDP, rows: Any, means: Any) -> list[Any]:
        # The default hook writes `region` out, but the user's own and that of Convex do not.
        regions = []
        if self._has_region and self._in_cvxpy:
            regions.append(self.own.region(mdp))
        if self._parent and not isinstance(self.own, Convex):
            regions.append(self._parent.region(self.own, mdp))
        unwritten = [each for region in regions for each in cvxpy_rows(region, rows, means)]
        return [*self.own.cvxpy_constraints(mdp, rows, means), *unwritten]

    def _outside_regions(self, mdp: MDP, rows: Floats, means: Floats) -> float:
        regions = [self.own.region(mdp)] if self._has_region else []
        if self._has_lazy:
            regions += lazy_regions(self, mdp)
        x = coordinates(rows, means)
        units = coordinate_units(mdp, means)
        return max((region.violation(x, units) for region in regions), default=0.0)
