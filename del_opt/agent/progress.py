"""All that a learner has gathered, and so all that a saved one needs."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from del_opt._support.arrays import Ints
from del_opt.agent.algorithm import Advice
from del_opt.agent.estimation.samples import Samples


@dataclass
class Progress:
    samples: Samples
    advice: Advice
    policy: Ints
    """Where the planner starts."""
    t: int = 1
    state: int | None = None
    """Where the last step ended."""
    outcome_counts: Counter[tuple[int, int, float]] = field(default_factory=Counter)
    """How often each (pair, next state, reward) was seen, under the joint reward model."""
    memory: dict[str, np.ndarray] = field(default_factory=dict)
    oracle_calls: int = 0
    oracle_failures: int = 0
    next_audit: int = 64
    """The step at which the samples are next held against the structure."""
    contradiction: str | None = None

    @classmethod
    def none(cls, n_states: int, n_actions: int) -> "Progress":
        return cls(Samples.none(n_states, n_actions), first_advice(n_states, n_actions), np.zeros(n_states, np.int64))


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
        due_counts=nothing.astype(np.int64),
        due_step=0,
    )
