"""Which structures can be solved in their parameters, and the family of MDPs that they then are."""

from dataclasses import dataclass

from del_opt._support.arrays import Bools
from del_opt.model.mdp import MDP
from del_opt.structures.base import Freedom, Intersection, Structure
from del_opt.structures.factored import Factored, factored_in
from del_opt.structures.family import Family
from del_opt.structures.known import PairByPair
from del_opt.structures.linear import LinearMixture, LinearRewards
from del_opt.structures.parametric import Parametric

_Linear = LinearMixture | LinearRewards
_Identifiable = _Linear | Factored
WithParameters = Parametric | _Linear


def parametric_in(structure: Structure) -> Parametric | None:
    return next((part for part in structure.as_parts() if isinstance(part, Parametric)), None)


def is_curved(structure: Structure) -> bool:
    """Whether it has a `Parametric` that is not affine."""
    found = parametric_in(structure)
    return found is not None and not found.affine


def is_in_parameters(structure: Structure, mdp: MDP) -> bool:
    """Whether θ sets every number that is not known, affinely, and nothing else links one pair to another."""
    linking = [part for part in structure.as_parts() if not part.splits]
    if not linking or structure.classes(*mdp.available.shape) is not None:
        return False
    if len(linking) == 1 and isinstance(linking[0], Parametric):
        return linking[0].affine
    n_mixtures = sum(isinstance(part, LinearMixture) for part in linking)
    n_spans = sum(isinstance(part, LinearRewards) for part in linking)
    sets_transitions = n_mixtures or not structure.freedom.transitions or mdp.n_states == 1
    sets_rewards = n_spans or not structure.freedom.rewards
    are_linear = max(n_mixtures, n_spans) == 1 and n_mixtures + n_spans == len(linking)
    return bool(are_linear and sets_transitions and sets_rewards)


def is_partly_in_parameters(structure: Structure, mdp: MDP) -> bool:
    """Whether one linear structure sets the rewards or the transitions, and the other half is free pair by pair."""
    linking = [part for part in structure.as_parts() if not part.splits]
    is_one_span = len(linking) == 1 and isinstance(linking[0], _Linear)
    return is_one_span and structure.classes(*mdp.available.shape) is None and not is_in_parameters(structure, mdp)


def family_of(structure: Structure, mdp: MDP) -> Family:
    """That of a structure which `is_in_parameters`, around φ. The θ of a mixture comes before that of the rewards."""
    parts = structure.as_parts()
    if (parametric := parametric_in(structure)) is not None:
        family = parametric.family(mdp)
        assert family is not None
        return family
    first, *others = (
        part.family(mdp) for kind in (LinearMixture, LinearRewards) for part in parts if isinstance(part, kind)
    )
    return first.with_rewards_of(others[0]) if others else first


@dataclass(frozen=True, eq=False, repr=False)
class Identified(PairByPair, built_in=True):
    """A structure whose θ, or whose tables, optimal play reveals. To a confusing MDP, what it sets is known."""

    span: _Identifiable

    def __post_init__(self) -> None:
        freedom = Freedom(rewards=not self.span.sets_rewards, transitions=not self.span.sets_transitions)
        self.__dict__.update(freedom=freedom, methods=self.span.methods)

    @property
    def name(self) -> str:
        return self.span.name


def has_spans(structure: Structure, mdp: MDP) -> bool:
    """Whether `with_spans_identified` may make it simpler."""
    is_identifiable = any(isinstance(part, _Identifiable) for part in structure.as_parts())
    return is_identifiable and not is_in_parameters(structure, mdp)


def with_span_known(structure: Structure) -> Structure:
    """What is left of a structure that `is_partly_in_parameters` once θ is known."""
    return Intersection(tuple(Identified(part) if isinstance(part, _Linear) else part for part in structure.as_parts()))


def with_spans_identified(structure: Structure, mdp: MDP, kept: Bools) -> Structure:
    """The structure with `Identified` in place of each linear or factored part that these pairs' laws pin down."""
    parts = [
        Identified(part) if isinstance(part, _Identifiable) and part.is_set_by(mdp, kept) else part
        for part in structure.as_parts()
    ]
    return parts[0] if len(parts) == 1 else Intersection(tuple(parts))


def has_no_cones(structure: Structure, mdp: MDP) -> bool:
    """Whether the structure is factored, or a family in θ that no cone programme can state."""
    if factored_in(structure) is not None and structure.freedom.transitions:
        return True
    model = mdp.reward_model
    has_theta = parametric_in(structure) is not None or is_in_parameters(structure, mdp)
    return has_theta and (is_curved(structure) or model.is_joint or model.form is None)
