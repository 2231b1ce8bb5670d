"""The user's own convex structure, written in CVXPY."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from del_opt._support.arrays import Floats
from del_opt.errors import InputError
from del_opt.model.mdp import MDP
from del_opt.structures.base import Structure
from del_opt.structures.cvxpy_constraints import CvxpyConstraints, checked_constraints
from del_opt.structures.region import Region


@dataclass(frozen=True, eq=False, repr=False)
class Convex(Structure, built_in=True):
    """Φ is where `constraints(P, R)`, a list of convex CVXPY constraints, holds.

    P is (S*A, S) and R is (S*A,), with row x*A + a, in the units of the MDP's rewards. That rows are
    laws and rewards in range goes without saying. The constraints may use CVXPY variables of their own.
    An atom's domain is part of its constraint: `cp.power(x, 3) <= 1` also says that x ≥ 0.
    """

    constraints: Callable[[Any, Any], Iterable[Any]]

    def __post_init__(self) -> None:
        if not callable(self.constraints):
            raise InputError("Convex takes a function of (P, R) that returns a list of CVXPY constraints")

    def cvxpy_constraints(self, mdp: MDP, rows: Any, means: Any) -> list[Any]:
        return checked_constraints(self.constraints, rows, means, self.name)

    def region(self, mdp: MDP) -> Region:
        return constraints_of(self, mdp).region()

    def violation(self, mdp: MDP, rows: Floats, means: Floats) -> float:
        return constraints_of(self, mdp).violation(rows, means)

    def check(self, mdp: MDP) -> None:
        constraints_of(self, mdp).check()


def constraints_of(structure: Structure, mdp: MDP) -> CvxpyConstraints:
    """The structure's CVXPY constraints, on variables of the MDP's size."""
    return CvxpyConstraints(partial(structure.cvxpy_constraints, mdp), mdp, structure.name)
