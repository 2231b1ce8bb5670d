"""Which regret bound an MDP admits, and whether it meets the paper's assumption of ergodicity."""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from del_opt._support.arrays import Bools, Ints
from del_opt._support.compiled import compiled
from del_opt._support.size_limits import require_within
from del_opt.errors import GainError
from del_opt.model.mdp import MDP
from del_opt.model.validation import Label
from del_opt.planning.graphs import absorbing_states
from del_opt.planning.looped import Looped, loop_of
from del_opt.planning.planner import Plan, plan

_MOST_PLAYS_SHOWN = 8


class Case(StrEnum):
    """How large R is: the set of states that every state reaches through optimal actions."""

    ALL_RECURRENT = "all states recurrent"
    SOME_RECURRENT = "some states recurrent"
    NONE_RECURRENT = "no state recurrent"
    START_DEPENDENT = "gain depends on the start"


@dataclass(frozen=True)
class Trap:
    """A policy that is not irreducible.

    Attributes:
        avoided: a state that the policy never reaches from those in `actions`.
        actions: the action that it plays at each state of a set that it never leaves.
    """

    avoided: Label
    actions: dict[Label, Label]


@dataclass(frozen=True)
class Diagnosis:
    """Which regret bound an MDP admits.

    Attributes:
        case: how large R is, the set of states that every state reaches through optimal actions.
        explanation: what the case means for the bound, in plain words.
        left_out: the states outside R, whose alternatives the partial bound leaves out.
        ergodic: whether every policy is irreducible; None unless it was asked for.
        trap: the witness, when `ergodic` is False.
    """

    case: Case
    explanation: str
    left_out: tuple[Label, ...]
    ergodic: bool | None = None
    trap: Trap | None = None

    def __str__(self) -> str:
        lines = [f"Case: {self.case}. {self.explanation}"]
        if self.ergodic:
            lines.append("Every policy is irreducible, as the paper assumes.")
        if self.trap:
            lines.append(_describe_trap(self.trap))
        return "\n".join(lines)


def _describe_trap(trap: Trap) -> str:
    plays = [f"{action!r} at {state!r}" for state, action in trap.actions.items()]
    shown = ", ".join(plays[:_MOST_PLAYS_SHOWN])
    if len(plays) > _MOST_PLAYS_SHOWN:
        shown += f" and {len(plays) - _MOST_PLAYS_SHOWN} more"
    return f"Not every policy is irreducible: one that plays {shown} never reaches state {trap.avoided!r} from there."


def diagnose(mdp: MDP | Looped, *, ergodicity: bool = False, tie_tol: float | None = None) -> Diagnosis:
    """A `Diagnosis` of which bound the MDP admits. With `ergodicity`, it tells whether every policy is irreducible."""
    mdp = loop_of(mdp)
    try:
        found = diagnosis_of(mdp, plan(mdp, tie_tol=tie_tol))
    except GainError as error:
        message = str(error)
        explanation = message[0].upper() + message[1:]
        found = Diagnosis(Case.START_DEPENDENT, explanation, left_out=tuple(mdp.state_labels))
    if not ergodicity:
        return found
    trap = _find_trap(mdp)
    return replace(found, ergodic=trap is None, trap=trap)


def diagnosis_of(mdp: MDP, solved: Plan) -> Diagnosis:
    """The diagnosis of an MDP that is already solved, without the test of ergodicity."""
    outside = np.flatnonzero(~solved.recurrent)
    if outside.size == 0:
        return Diagnosis(Case.ALL_RECURRENT, "Optimal play reaches every state from every state.", ())

    if outside.size < mdp.n_states:
        case = Case.SOME_RECURRENT
        explanation = (
            f"Optimal play does not keep returning to {outside.size} of the {mdp.n_states} states: "
            f"{mdp.state_names(outside)}."
        )
    else:
        case = Case.NONE_RECURRENT
        explanation = "No state is reached from every state by optimal play."
    explanation += (
        " To explore is then also to travel. The exact method pays for that, and the method 'partial' does not."
    )
    if solved.optimal_classes > 1:
        explanation += f" Optimal play can stay in {solved.optimal_classes} separate classes."
    left_out = tuple(map(mdp.state_labels.__getitem__, outside.tolist()))
    return Diagnosis(case, " ".join([explanation, *restart_hints(mdp)]), left_out)


def partial_explanation(mdp: MDP, solved: Plan) -> str:
    """What a programme with no flow rows leaves out, where R is not every state."""
    outside = np.flatnonzero(~solved.recurrent)
    if outside.size < mdp.n_states:
        explanation = (
            f"Optimal play does not keep returning to {outside.size} of the {mdp.n_states} states, so this bound "
            "is only partial: its lower end holds but need not be tight, and it has no upper end. "
            f"States left out: {mdp.state_names(outside)}."
        )
    else:
        explanation = (
            "No state is reached from every state by optimal play, so this bound is only partial: all states "
            "are left out, its lower end is 0, and it has no upper end."
        )
    if solved.optimal_classes > 1:
        explanation += (
            f" Optimal play can stay in {solved.optimal_classes} separate classes, so the bias is not unique. "
            "Each choice gives a valid bound; ours does not depend on the order of the states."
        )
    return " ".join([explanation, *restart_hints(mdp)])


def restart_hints(mdp: MDP) -> list[str]:
    ends = absorbing_states(mdp.kernel)
    if not ends.size:
        return []
    return [
        f"Play stays for ever at {mdp.state_names(ends)}, so what it earns before that counts for nothing. If "
        "episodes end there, let them restart: restart(mdp, start), or --start STATE on the command line."
    ]


def _find_trap(mdp: MDP) -> Trap | None:
    """A policy that is not irreducible, or None if there is none."""
    require_within("irreducibility_states", mdp.n_states, "The diagnosis without `ergodicity` has no such limit.")
    arrivals = mdp.kernel.tocsc()
    avoided, safe = _avoidable_state(arrivals.indptr, arrivals.indices, mdp.available)
    if avoided < 0:
        return None

    policy = safe.argmax(axis=1)
    # The policy's smallest recurrent class is the witness that is easiest to check by hand.
    closed = _smallest_closed_class(mdp, policy, states=np.flatnonzero(safe.any(axis=1)))
    actions = {mdp.state_labels[state]: mdp.action_labels[policy[state]] for state in closed}
    return Trap(mdp.state_labels[avoided], actions)


def _smallest_closed_class(mdp: MDP, policy: Ints, states: Ints) -> list[int]:
    """Among `states`, which the policy never leaves."""
    import networkx as nx

    pairs = states * mdp.n_actions + policy[states]
    moves = nx.from_scipy_sparse_array(mdp.kernel[pairs][:, states], create_using=nx.DiGraph)
    smallest = min(nx.attracting_components(moves), key=len)
    return states[sorted(smallest)].tolist()


@compiled(light=True)
def _avoidable_state(indptr: Ints, arriving_pairs: Ints, available: Bools) -> tuple[int, Bools]:
    """A state that some policy avoids for ever, or −1, and the pairs that keep away from it."""
    n_states, n_actions = available.shape
    safe = available.copy()
    for target in range(n_states):
        # A pair is unsafe if it can reach a doomed state, and a state is doomed if it has no safe pair.
        safe = available.copy()
        safe[target] = False
        choices = np.count_nonzero(safe, axis=1)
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
