"""All that a learner has gathered, and so all that a saved one needs."""

from dataclasses import dataclass, field

import numpy as np

from del_opt._support.arrays import Ints
from del_opt.agent.algorithm import NO_TRIP, Advice
from del_opt.agent.estimation.tally import END, Tally
from del_opt.agent.travel.course import Course


@dataclass
class Progress:
    tally: Tally
    advice: Advice
    policy: Ints
    """Where the planner starts."""
    course: Course | None = None
    is_on_course: bool = False
    """Whether the agent follows `course`, and not `advice`."""
    sights: list[str] = field(default_factory=list)
    """The observations that the tally numbers from 1."""
    memory: dict[str, np.ndarray] = field(default_factory=dict)
    oracle_calls: int = 0
    oracle_failures: int = 0
    next_audit: int = 64
    """The step at which the samples are next held against the structure."""
    contradiction: str | None = None

    @classmethod
    def none(cls, n_states: int, n_actions: int) -> "Progress":
        return cls(Tally.none(n_states, n_actions), first_advice(n_states, n_actions), np.zeros(n_states, np.int64))

    @property
    def t(self) -> int:
        return int(self.tally.clock[0])

    @property
    def state(self) -> int | None:
        """Where the last step ended."""
        state = int(self.tally.clock[1])
        return None if state == END else state

    def sight_numbers(self, labels: list[str]) -> Ints:
        """The tally's number for each observation. New ones get the next numbers."""
        numbers = {label: number for number, label in enumerate(self.sights, start=1)}
        found = [numbers.setdefault(label, len(numbers) + 1) for label in labels]
        self.sights = list(numbers)
        return np.array(found, dtype=np.int64)


def first_advice(n_states: int, n_actions: int) -> Advice:
    """Advice that is due at once, and so is never followed."""
    every = np.ones((n_states, n_actions), dtype=bool)
    nothing = np.zeros((n_states, n_actions))
    return Advice(
        available=every,
        optimal=every,
        enough=True,
        quotas=nothing,
        borrowed=nothing,
        patience=1.0,
        trips=np.full(n_states, NO_TRIP),
        due_counts=nothing.astype(np.int64),
        due_step=0,
    )
