"""The reduction of an episodic problem and its structure to an average-reward MDP and a structure on that."""

import numpy as np

from del_opt.episodic.coupled_structure import CoupledLoopStructure
from del_opt.episodic.factored_structure import FactoredLoopStructure
from del_opt.episodic.loop_structure import LoopStructure
from del_opt.episodic.parameters import LoopedParametric, is_in_parameters
from del_opt.episodic.problem import Episodic
from del_opt.errors import InputError, MethodError
from del_opt.model.mdp import MDP, require_mdp
from del_opt.structures.base import Structure, require_applies
from del_opt.structures.factored import factored_in
from del_opt.structures.known import Unstructured
from del_opt.structures.subclasses import in_full

Posed = LoopStructure | LoopedParametric


def posed(problem: MDP | Episodic, structure: Structure | None = None) -> tuple[MDP, Structure]:
    """The MDP and the structure that solvers work on. For an `Episodic`, they are its loop and all that is known of it.

    An MDP and its structure come back as they are. No structure means `Unstructured()`.
    """
    stated = Unstructured() if structure is None else structure
    if not isinstance(problem, Episodic):
        require_mdp(problem)
        return problem, stated
    if isinstance(stated, Posed):
        if stated.problem != problem:
            raise InputError(f"this {stated.name} is for the loop of another problem; give its `stated` structure")
        return problem.loop, stated

    base = in_full(stated)
    require_applies(base, next(iter(getattr(base, "methods", ())), "exact"), problem.mdp.reward_model)
    if is_in_parameters(base, problem.mdp):
        return problem.loop, LoopedParametric(problem, stated)
    kind = LoopStructure if base.splits else CoupledLoopStructure
    is_in_tables = factored_in(base) is not None and base.members(problem.mdp) is None
    known = (FactoredLoopStructure if is_in_tables else kind)(problem, stated)
    _require_rewards_apart(problem, known)
    return problem.loop, known


def problem_behind(structure: Structure | None) -> Episodic | None:
    """The problem on whose loop `posed` put this structure; None for any other structure."""
    return structure.problem if isinstance(structure, Posed) else None


def as_stated(mdp: MDP, structure: Structure) -> tuple[MDP | Episodic, Structure]:
    """The inverse of `posed`."""
    return (structure.problem, structure.stated) if isinstance(structure, Posed) else (mdp, structure)


def _require_rewards_apart(problem: Episodic, known: LoopStructure) -> None:
    """Refuse joint rewards where a restart hides the next state: the reward alone would be tied to a joint law."""
    model = problem.mdp.reward_model
    ends_live = problem.layout.is_live[problem.stages == problem.layout.n_layers - 1].any()
    kinds = {
        "a discount": problem.discount,
        "stationary=True": known.links_stages,
        "a horizon that has a random start": np.count_nonzero(problem.start) > 1 and ends_live,
    }
    if model.is_joint and any(kinds.values()):
        kind = next(kind for kind, applies in kinds.items() if applies)
        raise MethodError(
            f"joint rewards cannot be taken with {kind}. To ask about Bernoulli rewards with the same means, which is "
            f"a different question, use mdp.replace(reward_model=Bernoulli({model.low:g}, {model.high:g})), "
            f"or --rewards bernoulli:{model.low:g},{model.high:g} on the command line."
        )
