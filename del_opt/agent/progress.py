"""All that a learner has gathered, and so all that a saved one needs."""

from dataclasses import dataclass, field

import numpy as np

from del_opt._support.arrays import Ints
from del_opt.agent.algorithm import Allocation
from del_opt.agent.estimation.counts import END, Statistics
from del_opt.agent.travel.epochs import Epoch
from del_opt.agent.travel.rounds import Round


@dataclass
class Progress:
    stats: Statistics
    allocation: Allocation
    policy: Ints
    """Where the next policy iteration on the estimate starts."""
    epoch: Epoch | None = None
    round: Round | None = None
    is_optimistic: bool = False
    """Whether the agent follows the optimistic plan of `epoch`, and not `allocation`."""
    observations: list[str] = field(default_factory=list)
    """The labels of the observations so far. `stats` numbers them from 1."""
    memory: dict[str, np.ndarray] = field(default_factory=dict)
    oracle_calls: int = 0
    oracle_failures: int = 0
    next_audit: int = 64
    """The step at which the structure is next tested against the samples."""
    contradiction: str | None = None

    @classmethod
    def none(cls, n_states: int, n_actions: int) -> "Progress":
        return cls(
            Statistics.none(n_states, n_actions), first_allocation(n_states, n_actions), np.zeros(n_states, np.int64)
        )

    @property
    def t(self) -> int:
        return int(self.stats.clock[0])

    @property
    def state(self) -> int | None:
        """Where the last step ended."""
        state = int(self.stats.clock[1])
        return None if state == END else state

    def observation_ids(self, labels: list[str]) -> Ints:
        """The number of each observation. New ones get the next numbers."""
        numbers = {label: number for number, label in enumerate(self.observations, start=1)}
        found = [numbers.setdefault(label, len(numbers) + 1) for label in labels]
        self.observations = list(numbers)
        return np.array(found, dtype=np.int64)


def first_allocation(n_states: int, n_actions: int) -> Allocation:
    """An allocation that is due at once, and so is never followed."""
    every = np.ones((n_states, n_actions), dtype=bool)
    nothing = np.zeros((n_states, n_actions))
    return Allocation(
        available=every,
        optimal=every,
        enough=True,
        quotas=nothing,
        borrowed=nothing,
        patience=1.0,
        destinations=np.zeros(0, np.int64),
        due_counts=nothing.astype(np.int64),
        due_step=0,
    )
