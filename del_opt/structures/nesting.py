"""Whether one structure lies inside another, as far as the two show it. Where they do not, the answer is no."""

from del_opt.errors import DelOptError
from del_opt.model.mdp import MDP
from del_opt.structures.base import Structure
from del_opt.structures.known import Unstructured
from del_opt.structures.membership import dense_laws
from del_opt.structures.unions import Candidates


def is_inside(inner: Structure, outer: Structure, mdp: MDP) -> bool:
    """Whether Φ ⊆ Φ′ for sure, when the true MDP is `mdp`."""
    try:
        return all(any(_part_is_inside(part, whole, mdp) for part in parts_of(inner)) for whole in parts_of(outer))
    except DelOptError:  # One of them does not fit the MDP.
        return False


def parts_of(structure: Structure) -> tuple[Structure, ...]:
    """A user's subclass of an intersection may be more than its parts."""
    return structure.as_parts() if structure.is_built_in else (structure,)


def _part_is_inside(inner: Structure, outer: Structure, mdp: MDP) -> bool:
    if inner is outer or type(outer) is Unstructured:
        return True
    if not (inner.is_built_in and outer.is_built_in):  # A subclass may ask more than its parent, or less.
        return False
    if isinstance(inner, Candidates):
        # No tolerance: a move that is ever so rare can make a member confusing.
        return all(outer.violation(mdp, *dense_laws(member)) <= 0 for member in inner.members(mdp))
    return inner == outer or outer._contains(inner, mdp)
