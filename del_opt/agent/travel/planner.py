"""Planning optimistically at the start of an epoch."""

from math import sqrt

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints, totals_by
from del_opt.agent.algorithm import NO_ACTION
from del_opt.agent.estimation.counts import Statistics
from del_opt.agent.estimation.known_entries import KnownEntries
from del_opt.agent.knowledge.fitting import Fit, Fitter
from del_opt.agent.knowledge.structure import Knowledge
from del_opt.agent.progress import Progress
from del_opt.agent.settings import Settings
from del_opt.agent.travel.bonuses import with_bonuses, with_fits
from del_opt.agent.travel.confidence import Confidence
from del_opt.agent.travel.epochs import Epoch
from del_opt.agent.travel.policy_iteration import OptimisticPlan, optimistic_plan
from del_opt.model.rewards import RewardModel

_WORK_A_STEP = 8  # Solves read at most this many pairs and outcomes for each step that is played.
_SHORT_ROW = 4  # outcomes
_LINGERING = 10  # A pair that stays at a seldom visited state waits so many times longer for the next solve.
_SELDOM = 0.25  # A state with less than this share of the mean visits is seldom visited.


class OptimisticPlanner:
    """Turns a learner's progress into its next `Epoch`, or into the travel actions of an `Allocation`."""

    def __init__(self, knowledge: Knowledge, settings: Settings, available: Bools, reward_model: RewardModel) -> None:
        self.settings = settings
        self.available = available
        self.reward_model = reward_model
        self.known = knowledge.known_entries(available)
        self.sharing = knowledge.sharing(available) if settings.pooling else None
        self.fitters = knowledge.fitters(available, reward_model)

    def epoch(self, progress: Progress) -> Epoch:
        t = progress.t
        growth = self.settings.growth
        stats = self._shared(progress.stats)
        confidence = self._confidence(progress, stats, optimistic=np.ones(len(self.available), dtype=bool))
        fits = self.fits(progress)
        progress.memory.update({f"theta {number}": fit.step for number, (_, fit) in enumerate(fits)})
        known = with_fits(self.known, fits, t) if fits else self.known
        plan = self._plan(progress, stats, known, confidence)
        sizes = stats.counts
        if fits:
            known = with_bonuses(known, fits, plan.bias * confidence.scale, self.settings, t)
            plan = self._plan(progress, stats, known, confidence)
            is_fitted = ~np.isnan(known.means) & (known.free_mass == 0)
            sizes = np.maximum(sizes, (is_fitted * known.effective_counts).reshape(sizes.shape))

        # The updates between solves use only a pair's own samples, so a solve cannot wait if samples are shared.
        can_wait = growth > 0 and not fits and self.sharing is None
        # Getting to a seldom visited state is costly, and further tries there are cheap.
        sizes = sizes + _LINGERING * _stays(stats) * self.seldom_visited(stats.counts)[:, None]
        return Epoch(
            plan=plan,
            confidence=confidence,
            growth=growth,
            due_counts=progress.stats.counts + np.maximum(1, np.floor(growth * sizes)),
            due_step=np.array([t + max(1, int(growth * t))]),
            earliest_step=t + can_wait * _least_epoch_length(stats, known),
        )

    def policy(self, progress: Progress) -> Ints:
        """The optimal policy of the estimate, with no optimism."""
        stats = self._shared(progress.stats)
        confidence = self._confidence(progress, stats, optimistic=np.zeros(len(self.available), dtype=bool))
        known = with_fits(self.known, self.fits(progress), progress.t)
        return self._plan(progress, stats, known, confidence).actions

    @staticmethod
    def seldom_visited(sizes: Floats) -> Bools:
        """The states with far fewer visits than the mean, given the samples behind each pair's estimate."""
        visits = sizes.sum(axis=1)
        return visits < _SELDOM * visits.mean()

    def travel_actions(self, progress: Progress, stats: Statistics, away: Bools) -> Ints:
        """The optimistic action at the states that are `away`, and wherever it differs from the estimate's own.

        Optimism applies only at those states and at the `seldom_visited` ones. The oracle's rates cover the others.
        """
        plain = self._plan(progress, stats, self.known, self._confidence(progress, stats, np.zeros_like(away)))
        optimistic = away | self.seldom_visited(stats.counts)
        confidence = Confidence.at(progress.t, stats, self.settings, self.reward_model, plain.gain, optimistic)
        actions = self._plan(progress, stats, self.known, confidence).actions
        return np.where(away | (actions != plain.actions), actions, NO_ACTION)

    def fits(self, progress: Progress) -> list[tuple[Fitter, Fit]]:
        return [
            (fitter, fitter.fit(progress.stats, progress.observations, progress.memory.get(f"theta {number}")))
            for number, fitter in enumerate(self.fitters)
        ]

    def _shared(self, stats: Statistics) -> Statistics:
        return stats if self.sharing is None else self.sharing.shared(stats, self.available)

    def _confidence(self, progress: Progress, stats: Statistics, optimistic: Bools) -> Confidence:
        gain = 1.0 if progress.epoch is None else progress.epoch.plan.gain
        return Confidence.at(progress.t, stats, self.settings, self.reward_model, gain, optimistic)

    def _plan(
        self, progress: Progress, stats: Statistics, known: KnownEntries, confidence: Confidence
    ) -> OptimisticPlan:
        reference = int(progress.stats.counts.sum(axis=1).argmax())
        last = progress.epoch
        guess, gain = (np.zeros(len(self.available)), 0.0) if last is None else last.plan[1:3]
        return optimistic_plan(stats, known, confidence, reference, guess, gain, tolerance=0.1 / sqrt(progress.t))


def _stays(stats: Statistics) -> Floats:
    """How often each pair stayed at its state."""
    seen = stats.seen
    stayed = seen.next_states == seen.pairs // stats.counts.shape[1]
    return totals_by(seen.pairs, stayed * seen.weights, stats.counts.size).reshape(stats.counts.shape)


def _least_epoch_length(stats: Statistics, known: KnownEntries) -> int:
    """How many steps pay for one solve. An MDP with many successors mixes fast, so it can keep an old plan longer."""
    outcomes = int(stats.used[0]) + len(known.chances)
    mixing = max(1.0, outcomes / stats.counts.size / _SHORT_ROW)
    return int((outcomes + stats.counts.size) * mixing / _WORK_A_STEP)
