"""When the agent holds its samples against the rows of the lower bound.

Early in a run, eased radii keep the regret low, at the risk of writing off a good pair. Later the run is cut into
*rounds*. Each starts by listing the loops that could be better than the estimate's policy. Until the samples rule a loop
out, the optimistic plan gives its pairs their radii in it, and so explores there.
"""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats
from del_opt.agent.settings import Settings
from del_opt.agent.travel.joint_ball import Evidence, find_radii
from del_opt.agent.travel.loops import Loops

_FIRST_ROUND = 60_000  # steps
_GROWTH = 1.5  # of t, from one round to the next. A trip is costly, so it should fetch enough to last for a while.
_WORK_A_STEP = 1e4  # Listing the loops takes about S³ (S + 10 A) operations, which the steps so far must pay for.


class Round(NamedTuple):
    start: int
    loops: Loops
    """Those that are not yet ruled out."""


class Schedule(NamedTuple):
    first: int
    """The step at which the first round starts."""

    @classmethod
    def of(cls, n_states: int, n_actions: int) -> "Schedule":
        return cls(max(_FIRST_ROUND, int(n_states**3 * (n_states + 10 * n_actions) / _WORK_A_STEP)))

    def around(self, t: int) -> tuple[int, int]:
        """The steps at which the present round and the next one start. The time before the first counts as from 0."""
        start = 0
        following = self.first
        while following <= t:
            start = following
            following = int(_GROWTH * following)
        return start, following

    def thresholds(self, settings: Settings, start: int, counts: Floats) -> Floats:
        """γ_t for each pair, flat. The first round asks for half, so that the regret has no one great step."""
        stakes = np.log1p(start / np.maximum(counts.ravel(), 1))
        return np.broadcast_to(settings.evidence_at(start, stakes), stakes.shape) * (0.5 if start == self.first else 1)


def radii_for(evidence: Evidence, present: Round) -> tuple[Floats, Round]:
    """Each pair's radius, and the round without the loops that are now ruled out."""
    radii = np.zeros(len(evidence.thresholds))
    loops = Loops._make(table.copy() for table in present.loops)  # The old round must outlive a Ctrl-C.
    is_open = np.zeros(len(loops.levels), dtype=bool)
    find_radii(evidence, loops, is_open, radii)
    return radii, Round(present.start, loops.taken(is_open))
