"""When the agent holds its samples against the rows of the lower bound.

Early in a run, eased thresholds keep the regret low, at the risk of writing off a good pair. Later the run is cut into
*rounds*. Each starts by listing the excursions that could be better than the estimate's policy. Until the samples rule
one out, the optimistic plan gives its pairs their radii in it, and so explores there.
"""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats
from del_opt.agent.settings import Settings
from del_opt.agent.travel.excursions import Excursions
from del_opt.agent.travel.joint_ball import Evidence, find_radii

_FIRST_ROUND = 60_000  # steps
_GROWTH = 1.5  # of t, from one round to the next. A trip is costly, so it should fetch enough to last for a while.
_WORK_A_STEP = 1e4  # Starting a round takes about S³ (S + 10 A) operations, which the steps so far must pay for.


class Round(NamedTuple):
    start: int
    excursions: Excursions
    """Those that are not yet ruled out."""

    def radii(self, n_actions: int) -> Floats:
        """The greatest radius of each pair in any of the excursions, flat."""
        n_states = self.excursions.actions.shape[1]
        radii = np.zeros(n_states * n_actions)
        pairs = np.arange(n_states) * n_actions + self.excursions.actions
        np.maximum.at(radii, pairs.ravel(), self.excursions.radii.ravel())
        return radii


class Schedule(NamedTuple):
    first: int
    """The step at which the first round starts."""

    @classmethod
    def of(cls, n_states: int, n_actions: int) -> "Schedule":
        return cls(max(_FIRST_ROUND, int(n_states**3 * (n_states + 10 * n_actions) / _WORK_A_STEP)))

    def round_at(self, t: int) -> int | None:
        """The step at which the present round started; None before the first."""
        start = self.first
        while int(_GROWTH * start) <= t:
            start = int(_GROWTH * start)
        return start if start <= t else None

    def next_after(self, t: int) -> int:
        start = self.round_at(t)
        return self.first if start is None else int(_GROWTH * start)

    def thresholds(self, settings: Settings, t: int, counts: Floats) -> Floats:
        """γ_t for each pair, flat. In a round, what proved better might be played at all t steps."""
        start = self.round_at(t)
        if start is None:
            return np.broadcast_to(settings.threshold_at(t, counts), counts.shape).flatten()
        stakes = np.log1p(start / np.maximum(counts, 1))
        share = 0.5 if start == self.first else 1.0  # so that the regret has no one great step
        return share * np.broadcast_to(settings.evidence_at(start, stakes), counts.shape).flatten()


def with_new_samples(present: Round, evidence: Evidence, growth: float) -> Round:
    """Judge again the excursions at which a count has grown by this share, and drop those that are now ruled out."""
    excursions = present.excursions
    counts = evidence.stats.counts[np.arange(excursions.actions.shape[1]), excursions.actions]
    is_due = np.asarray(((counts >= excursions.due_counts) & (excursions.uses > 0)).any(axis=1))
    next_counts = counts + np.maximum(1, np.floor(growth * counts))
    due = excursions._replace(due_counts=next_counts).taken(is_due)
    if is_due.any():
        find_radii(evidence, due)
    excursions = Excursions._make(map(np.concatenate, zip(excursions.taken(~is_due), due, strict=True)))
    return Round(present.start, excursions.taken(np.asarray(excursions.radii.any(axis=1))))
