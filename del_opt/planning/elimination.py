"""Small dense chains in compiled code, by the elimination of Grassmann, Taksar and Heyman.

All states but an anchor are taken out in turn, and a move to one is passed on to where it leads. No chance is ever
subtracted, so a stiff chain keeps its digits. Unlike LAPACK's, the rounding does not depend on a number of threads.
"""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats
from del_opt._support.compiled import inner

NONE_STUCK = -1


class Eliminated(NamedTuple):
    moves: Floats
    """moves[x, y] is the chance of x → y once the states before both are gone. The anchor counts as the last."""
    leaving: Floats
    """The chance that a state then moves at all."""
    anchor: int
    stuck: int
    """A state from which the anchor cannot be reached, or `NONE_STUCK`. With one, the rest is unfinished."""


@inner(allocates=True)
def eliminate(moves: Floats, anchor: int) -> Eliminated:
    """It overwrites `moves`, whose diagonal does not matter."""
    size = len(moves)
    leaving = np.zeros(size)
    for state in range(size):
        if state == anchor:
            continue
        onward = moves[state, state + 1 :]
        to_anchor = moves[state, anchor] if anchor < state else 0.0  # Otherwise it is in `onward`.
        total = to_anchor
        for later in range(len(onward)):
            total += onward[later]
        leaving[state] = total
        if not total > 1e-200:
            return Eliminated(moves, leaving, anchor, state)

        for source in range(size):
            if (source > state or source == anchor) and moves[source, state] > 0:
                share = moves[source, state] / total
                moves[source, anchor] += share * to_anchor
                row = moves[source, state + 1 :]
                for later in range(len(onward)):
                    row[later] += share * onward[later]
    return Eliminated(moves, leaving, anchor, NONE_STUCK)


@inner()
def fold_rewards(chain: Eliminated, rewards: Floats) -> None:
    """Add to each state's reward what is collected at earlier states before it moves on. The anchor's is for a loop."""
    moves, leaving, anchor, _ = chain
    for state in range(len(rewards)):
        if state != anchor:
            for source in range(len(rewards)):
                if (source > state or source == anchor) and moves[source, state] > 0:
                    rewards[source] += moves[source, state] / leaving[state] * rewards[state]


@inner()
def totals_to_anchor(chain: Eliminated, folded: Floats, totals: Floats) -> None:
    """Fill in what is collected from each state until the anchor is reached, given the folded rewards."""
    moves, leaving, anchor, _ = chain
    totals[anchor] = 0.0
    for state in range(len(totals) - 1, -1, -1):
        if state != anchor:
            ahead = folded[state]
            for later in range(state + 1, len(totals)):
                ahead += moves[state, later] * totals[later]
            totals[state] = ahead / leaving[state]


@inner()
def visits_in_a_loop(chain: Eliminated, visits: Floats) -> None:
    """Fill in the visits to each state between two to the anchor."""
    moves, leaving, anchor, _ = chain
    visits[anchor] = 1.0
    for state in range(len(visits) - 1, -1, -1):
        if state != anchor:
            arriving = moves[anchor, state] if anchor < state else 0.0
            for later in range(state + 1, len(visits)):
                arriving += visits[later] * moves[later, state]
            visits[state] = arriving / leaving[state]


@inner(allocates=True)
def gain_and_bias(moves: Floats, anchor: int, rewards: Floats, bias: Floats) -> float:
    """Solve g + h = r + P h with h = 0 at the anchor, which every state must reach. It overwrites all three arrays."""
    chain = eliminate(moves, anchor)
    steps = np.ones(len(rewards))
    fold_rewards(chain, rewards)
    fold_rewards(chain, steps)
    gain = rewards[anchor] / steps[anchor]
    for state in range(len(rewards)):
        rewards[state] -= gain * steps[state]
    totals_to_anchor(chain, rewards, bias)
    return gain
