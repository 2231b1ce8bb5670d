"""What a result claims about K."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

SAMPLINGS = ("generative", "online")
"""The ways to sample for T*. In a study they are methods, beside those of K."""


class Kind(StrEnum):
    """What a result's `value` is.

    Attributes:
        EXACT: K_Φ, to within `lower` and `upper`.
        UPPER_ESTIMATE: at least K_Φ: a rate that DEL can attain on an ergodic MDP, and no lower bound on regret.
        PARTIAL_BOUND: a lower bound on regret that need not be tight: that of the method "partial", or the lower
            end of a bracket that stays open on an MDP with away states.
        UNPROVED: the value of a programme, which proves nothing about K_Φ.
        CONSTRAINED: not K_Φ, but the least cost of exploring under a user's `constraints`. It is that cost which
            `lower` and `upper` bracket.
    """

    EXACT = "exact"
    UPPER_ESTIMATE = "upper estimate"
    PARTIAL_BOUND = "partial bound"
    UNPROVED = "unproved"
    CONSTRAINED = "constrained"


class Status(StrEnum):
    """How a solve ended. `lower` and `upper` hold whichever it is.

    Attributes:
        SOLVED: the bracket is within `tol`.
        TIME_LIMIT: `time_limit` passed first.
        EFFORT_LIMIT: the search for the constant of an MDP with away states used up its default effort. A
            `time_limit` buys more.
        INTERRUPTED: Ctrl-C came first.
        STALLED: rounding in the gaps or the cone solver did not allow `tol`, or left open whether a confusing MDP
            exists; or, with away states, the search has no way to narrow the bracket. The notes say which.
    """

    SOLVED = "solved"
    TIME_LIMIT = "time limit"
    EFFORT_LIMIT = "effort limit"
    INTERRUPTED = "interrupted"
    STALLED = "stalled"


class Claim(NamedTuple):
    """The fields of a `RegretConstant` that say what is proved."""

    value: float
    lower: float
    upper: float
    kind: Kind
    remarks: tuple[str, ...]
    doubts: tuple[str, ...]
    """Remarks that are warnings too."""


OPEN_BRACKET = "an open bracket: its lower end is a partial bound on regret, and K may be larger"
MEANINGS = {
    Kind.EXACT: "K: every uniformly good learner has regret of at least K log T, asymptotically",
    Kind.UPPER_ESTIMATE: "an upper estimate of K, which DEL attains if ergodic; it does not bound regret from below",
    Kind.PARTIAL_BOUND: "a partial bound: it bounds regret from below, and K may be larger",
    Kind.UNPROVED: "the programme's value only; it proves nothing about K",
    Kind.CONSTRAINED: "the value under your constraints, and not K",
}


def symbol_of(methods: Iterable[str]) -> str:
    """What rows of these methods are about."""
    return " or ".join(sorted({"T*" if method in SAMPLINGS else "K" for method in methods})) or "K"


def kind_of(*, is_lower_bound: bool, is_upper_bound: bool) -> Kind:
    """The kind of a value that is, to within its tolerance, at most K, at least K, both or neither."""
    if is_upper_bound:
        return Kind.EXACT if is_lower_bound else Kind.UPPER_ESTIMATE
    return Kind.PARTIAL_BOUND if is_lower_bound else Kind.UNPROVED
