"""What DEL asks of an allocation oracle, and what it shows to it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt._support.extensible import Extensible
from del_opt.agent.estimation.samples import Model, Samples
from del_opt.agent.knowledge.structure import Knowledge
from del_opt.errors import SolverError
from del_opt.model.mdp import MDP


class Travel(NamedTuple):
    """Where play can go, by the moves that were seen or are known. An estimate's pseudo-samples lead everywhere."""

    moves: Floats
    """The next-state laws without those pseudo-samples, as (S*A, S)."""
    mdp: Callable[[], MDP]
    """The member of the structure that is fitted to them."""
    away: Bools
    """The states to which optimal play does not lead from the most visited one."""
    reachable: Bools
    """The states to which some play leads from the present one."""
    possible: Bools
    """The moves that the structure allows, as (S*A, S)."""

    def may_lead_to(self, states: Bools) -> Bools:
        """The pairs at reachable states that could lead to one of these, flat."""
        return self.possible[:, states].any(axis=1) & np.repeat(self.reachable, len(self.moves) // len(states))


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """What the agent believes at step `t`. Tables over pairs are (S, A).

    Attributes:
        t: the step.
        model: φ_t as arrays: `rewards`, `transitions` as (S*A, S), `available` and `reward_model`.
        samples: what was seen: `samples.counts` is N_t(x, a).
        attained: N_t(x, a) / γ_t, the rates at which the pairs have been tried so far.
        paid: the rates that a new allocation may take as given: `attained` at pairs with no gap and, with the
            option `top_up`, everywhere; otherwise 0.
        bias: h′_t, the bias of the MDP restricted to well-sampled actions, with least entry 0.
        values: u = r + p·h.
        gaps: δ_t, which is 0 where the gap is at most `zeta`, and inf at unavailable pairs.
        optimal: O(x; φ′_t). A pair can have no gap and still not be optimal.
        zeta: ζ_t.
        memory: yours, for arrays to keep until the next call. The agent saves them with itself.
    """

    t: int
    model: Model
    samples: Samples
    attained: Floats
    paid: Floats
    bias: Floats
    values: Floats
    gaps: Floats
    optimal: Bools
    zeta: float
    memory: dict[str, np.ndarray]
    _travel: Travel | None = None
    """None for an agent that does not travel."""
    _known: MDP | None = None
    """What the agent was told of the MDP, with its labels."""

    @property
    def span(self) -> float:
        """H of `bias`."""
        return float(self.bias.max())

    @cached_property
    def suboptimal(self) -> Ints:
        """The pairs x*A + a that have a positive gap."""
        return np.flatnonzero((self.gaps > 0) & self.model.available)

    @cached_property
    def undecided(self) -> bool:
        """Whether some pair has no gap and yet is not optimal. Then no rates can tell the two apart."""
        return bool(((self.gaps == 0) > self.optimal).any())

    @cached_property
    def mdp(self) -> MDP:
        """φ_t with all its actions, for `linear_programme` and the rest of the library."""
        return self.model.to_mdp()


class AllocationOracle(Extensible, ABC, built_in=True):
    """The part of DEL that depends on the structure. Write your own by filling in the two methods.

    An error in either ends the run, and reaches the caller.

    Attributes:
        knowledge: what the agent may use of a structure in its estimates. Subclass `Oracle` to get that of one.
    """

    knowledge = Knowledge()
    _solves_lower_bound = False
    """Whether the inherited answers are those of the lower bound's programme, which optimistic planning also meets."""

    @abstractmethod
    def enough(self, estimate: Estimate) -> bool:
        """Whether `estimate.attained` is in the feasible set F_Φ, so that the agent may exploit."""

    @abstractmethod
    def rates(self, estimate: Estimate) -> Floats | None:
        """η as (S, A), or None if the feasible set is empty.

        The agent may always play a pair with no gap. It travels to one only for a finite rate.
        """

    def knowing(self, knowledge: Knowledge) -> "AllocationOracle":
        """The oracle for an agent that has this knowledge of the problem it plays; by default, this one."""
        return self

    def _is_standard(self, estimate: Estimate, rates: Floats | None) -> bool:
        """Whether these are the lower bound's own rates. None stands for the answer that the samples are enough."""
        return False


class OracleFailure(SolverError):
    """One of the library's solvers found no answer for an estimate. The unstructured rates then stand in."""


@contextmanager
def as_oracle_failure() -> Iterator[None]:
    try:
        yield
    except SolverError as error:
        raise OracleFailure(str(error)) from error
