"""Which regret bound an MDP admits, and whether it meets the paper's assumption of ergodicity."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from del_opt._support.arrays import Bools, Ints
from del_opt._support.compiled import compiled
from del_opt._support.size_limits import require_within
from del_opt.errors import GainError
from del_opt.model.mdp import MDP
from del_opt.model.validation import Label
from del_opt.planning.graphs import absorbing_states
from del_opt.planning.planner import Plan, plan


class Case(StrEnum):
    """How large R is: the set of states that every state reaches through optimal actions."""

    ALL_RECURRENT = "all states recurrent"
    SOME_RECURRENT = "some states recurrent"
    NONE_RECURRENT = "no state recurrent"
    START_DEPENDENT = "gain depends on the start"


@dataclass(frozen=True)
class Trap:
    """A policy that is not irreducible: playing `actions[x]` at each state x in it never reaches `avoided`."""

    avoided: Label
    actions: dict[Label, Label]


@dataclass(frozen=True)
class Diagnosis:
    case: Case
    explanation: str
    """What the case means for the bound, in plain words."""
    left_out: tuple[Label, ...]
    """The states outside R, whose alternatives the bound leaves out."""
    ergodic: bool | None = None
    """Whether every policy is irreducible; None unless it was asked for."""
    trap: Trap | None = None
    """The witness, when `ergodic` is False."""

    def __str__(self) -> str:
        lines = [f"Case: {self.case}. {self.explanation}"]
        if self.ergodic:
            lines.append("Every policy is irreducible, as the paper assumes.")
        if self.trap:
            plays = [f"{action!r} at {state!r}" for state, action in self.trap.actions.items()]
            shown = ", ".join(plays[:8]) + (f" and {len(plays) - 8} more" if len(plays) > 8 else "")
            lines.append(
                f"Not every policy is irreducible: one that plays {shown} never reaches state "
                f"{self.trap.avoided!r} from there."
            )
        return "\n".join(lines)


def diagnose(mdp: MDP, *, ergodicity: bool = False, tie_tol: float | None = None) -> Diagnosis:
    """Say which bound the MDP admits. With `ergodicity`, also test whether every policy is irreducible."""
    try:
        found = diagnosis_of(mdp, plan(mdp, tie_tol=tie_tol))
    except GainError as error:
        message = str(error)
        found = Diagnosis(Case.START_DEPENDENT, message[0].upper() + message[1:], tuple(mdp.state_labels))
    if not ergodicity:
        return found
    trap = _find_trap(mdp)
    return Diagnosis(found.case, found.explanation, found.left_out, trap is None, trap)


def diagnosis_of(mdp: MDP, solved: Plan) -> Diagnosis:
    outside = np.flatnonzero(~solved.recurrent)
    if outside.size == 0:
        return Diagnosis(Case.ALL_RECURRENT, "Optimal play reaches every state from every state.", ())
    if outside.size < mdp.n_states:
        case = Case.SOME_RECURRENT
        explanation = (
            f"Optimal play does not keep returning to {outside.size} of the {mdp.n_states} states, so the bound "
            "is only partial: the exact method's lower end holds but need not be tight, and no method gives an "
            f"upper end. States left out: {mdp.state_names(outside)}."
        )
    else:
        case = Case.NONE_RECURRENT
        explanation = (
            "No state is reached from every state by optimal play, so the bound is only partial: all states "
            "are left out, the lower end is 0, and no method gives an upper end."
        )
    if (ends := absorbing_states(mdp.kernel)).size:
        explanation += (
            f" Play stays for ever at {mdp.state_names(ends)}, so what it earns before that counts for nothing. If "
            "episodes end there, let them restart: restart(mdp, start), or --start STATE on the command line."
        )
    if solved.optimal_classes > 1:
        explanation += (
            f" Optimal play can stay in {solved.optimal_classes} separate classes, so the bias is not unique. "
            "Each choice gives a valid bound; ours does not depend on the order of the states."
        )
    return Diagnosis(case, explanation, tuple(mdp.state_labels[state] for state in outside.tolist()))


def _find_trap(mdp: MDP) -> Trap | None:
    require_within("irreducibility_states", mdp.n_states, "The diagnosis without `ergodicity` has no such limit.")
    arrivals = mdp.kernel.tocsc()
    avoided, safe = _avoidable_state(arrivals.indptr, arrivals.indices, mdp.available)
    if avoided < 0:
        return None
    import networkx as nx

    # The policy's smallest recurrent class is the witness that is easiest to check by hand.
    states = np.flatnonzero(safe.any(axis=1))
    policy = safe.argmax(axis=1)
    moves = nx.from_scipy_sparse_array(
        mdp.kernel[states * mdp.n_actions + policy[states]][:, states], create_using=nx.DiGraph
    )
    closed = states[sorted(min(nx.attracting_components(moves), key=len))].tolist()
    return Trap(mdp.state_labels[avoided], {mdp.state_labels[x]: mdp.action_labels[policy[x]] for x in closed})


@compiled()
def _avoidable_state(indptr: Ints, arriving_pairs: Ints, available: Bools) -> tuple[int, Bools]:
    """A state that some policy avoids for ever, or −1, and the pairs that keep away from it."""
    n_states, n_actions = available.shape
    safe = available.copy()
    for target in range(n_states):
        safe = available.copy()
        safe[target] = False
        choices = safe.sum(axis=1)
        doomed = [target]
        unavoidable = False
        while doomed and not unavoidable:
            state = doomed.pop()
            # Every policy reaches the earlier states, and so whatever it must reach from one of them.
            unavoidable = state < target
            for pair in arriving_pairs[indptr[state] : indptr[state + 1]]:
                source, action = divmod(np.int64(pair), n_actions)
                if safe[source, action]:
                    safe[source, action] = False
                    choices[source] -= 1
                    if choices[source] == 0:
                        doomed.append(source)
        if not unavoidable and safe.any():
            return target, safe
    return -1, safe
