"""When a solve must stop: at a deadline, or after a fixed amount of work.

A search asks its budget between steps. A step that is too long for that is given up at the budget's cutoff, which
comes a little after the deadline; `cutoff.py` carries it to the code that has no budget at hand.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from math import inf
from time import monotonic

from del_opt._support.arrays import Ints
from del_opt._support.cutoff import CLOCK, cut_off_at

OVERTIME = 0.5  # seconds; half of what a time limit may be passed by
_LEAST_GRACE = 0.25  # seconds
_GRACE_SHARE = 0.06  # of the time limit
_SMALL_JOB = 3_000  # transitions


@dataclass
class _Meter:
    spent: float = 0.0


@dataclass(eq=False)
class Budget:
    """Work is counted from the sizes of the steps, so that it is the same in every run. A unit takes about 1 µs."""

    deadline: float = inf
    """On the clock of `time.monotonic`."""
    allowed: float = inf
    """The work at which it is spent."""
    cutoff: float = inf
    """On `cutoff.CLOCK`."""
    grace: float = _LEAST_GRACE
    is_large: bool = False
    """Whether one step can be too long to finish."""
    _meter: _Meter = field(default_factory=_Meter)

    @classmethod
    def of_seconds(cls, seconds: float) -> "Budget":
        return cls(
            deadline=monotonic() + seconds,
            cutoff=CLOCK.now() + seconds + max(OVERTIME, seconds / 10),
            grace=max(_LEAST_GRACE, _GRACE_SHARE * seconds),
        )

    def for_size(self, n_transitions: int) -> "Budget":
        return replace(self, is_large=n_transitions > _SMALL_JOB)

    def part(self, share: float) -> "Budget":
        """This share of what is left. Work that is spent on either counts for both."""
        now = monotonic()
        return replace(
            self, deadline=now + share * (self.deadline - now), allowed=self.spent + share * (self.allowed - self.spent)
        )

    def at_most(self, work: float) -> "Budget":
        return replace(self, allowed=min(self.allowed, self.spent + work))

    def with_own_work(self, allowed: float = inf) -> "Budget":
        """The same deadline, with work that is counted apart."""
        return replace(self, allowed=allowed, _meter=_Meter())

    def with_grace(self) -> "Budget":
        """For a step that is better done whole: it gets a moment even if the time is up, so small jobs are never cut.

        Several such moments would add up, so those of a large job all end at the cutoff.
        """
        now = monotonic()
        deadline = max(self.deadline, now + self.grace)
        if self.is_large:
            deadline = min(deadline, now + self.cutoff - CLOCK.now())
        return replace(self.with_own_work(), deadline=deadline)

    @property
    def has_deadline(self) -> bool:
        return self.deadline < inf

    @property
    def spent(self) -> float:
        return self._meter.spent

    def spend(self, work: float) -> None:
        self._meter.spent += work

    def affords(self, work: float) -> bool:
        return self.spent + work <= self.allowed and monotonic() + 1e-6 * work <= self.deadline

    @property
    def is_spent(self) -> bool:
        return not self.affords(0)

    def cancel(self) -> None:
        """Stop the threads that work on this budget."""
        self.deadline = -inf

    def enforced(self) -> AbstractContextManager[None]:
        """Within this, a long step raises `OutOfTime` at the cutoff. The steps of a small job are always finished."""
        return cut_off_at(self.cutoff, firm=self.is_large)

    def lenient(self) -> AbstractContextManager[None]:
        """Within this, every step is finished but the optional ones of a large job."""
        return cut_off_at(self.cutoff if self.is_large else inf, firm=False)


UNLIMITED = Budget()


def in_blocks(items: Ints, size: float, budget: Budget = UNLIMITED) -> Iterator[Ints]:
    """`items`, about `size` at a time, for as long as the budget lasts."""
    step = max(1, int(size))
    for start in range(0, len(items), step):
        if budget.is_spent:
            return
        yield items[start : start + step]
