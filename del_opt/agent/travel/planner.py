"""Planning optimistically at the start of an epoch."""

from math import sqrt

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints, totals_by
from del_opt.agent.estimation.borrowing import Borrowed
from del_opt.agent.estimation.counts import Statistics
from del_opt.agent.estimation.known_entries import KnownEntries, with_known_parts
from del_opt.agent.estimation.samples import Samples, estimate_model
from del_opt.agent.knowledge.fitting import Fit, Fitter
from del_opt.agent.knowledge.structure import Knowledge
from del_opt.agent.progress import Progress
from del_opt.agent.settings import Settings
from del_opt.agent.travel.bonuses import with_bonuses, with_fits
from del_opt.agent.travel.confidence import Confidence
from del_opt.agent.travel.epochs import Epoch
from del_opt.agent.travel.excursions import Excursions, cheapest_excursions
from del_opt.agent.travel.joint_ball import Evidence
from del_opt.agent.travel.policy_iteration import OptimisticPlan, optimistic_plan, optimistic_values, row_buffer
from del_opt.agent.travel.rounds import Round, Schedule, with_new_samples
from del_opt.model.rewards import RewardModel

_WORK_A_STEP = 8  # Solves read at most this many pairs and outcomes for each step that is played.
_SHORT_ROW = 4  # outcomes
_LINGERING = 10  # A pair that stays at a seldom visited state waits so many times longer for the next solve.
_SELDOM = 0.25  # A state with less than this share of the mean visits is seldom visited.
_BORROWED_GROWTH = 2  # A solve with borrowed samples is dear, so a count of them may grow by this times `growth`.
_FEW_TRIES = 2  # by which a pair's own count may more than double in an epoch
_WIDELY_SHARED = 6  # pairs for each parameter


class OptimisticPlanner:
    """Turns a learner's progress into its next `Epoch`."""

    def __init__(self, knowledge: Knowledge, settings: Settings, available: Bools, reward_model: RewardModel) -> None:
        self.settings = settings
        self.available = available
        self.reward_model = reward_model
        self.known = knowledge.known_entries(available)
        self.sharing = knowledge.sharing(available) if settings.pooling else None
        self.borrowing = knowledge.borrowing(available, reward_model) if settings.pooling else None
        self.fitters = knowledge.fitters(available, reward_model)
        self.tables = knowledge.table_pooling(available) if settings.pooling else None
        self.schedule = Schedule.of(*available.shape)
        self.classes = np.arange(available.size)
        if self.sharing is not None:
            self.classes = np.unique(self.sharing.groups, return_inverse=True)[1]

    def epoch(self, progress: Progress) -> Epoch:
        t = progress.t
        growth = self.settings.growth
        stats = self._shared(progress.stats)
        sizes = stats.counts
        confidence = self._with_radii(progress, stats, self._confidence(progress, stats, is_optimistic=True))
        own = self.known
        borrowed = self._borrowed(progress, stats)
        if borrowed is not None:
            own = own._replace(bonuses=self._bonuses_for(borrowed, progress, stats, confidence))
            stats = borrowed.stats
            # Neighbours that lack samples would all take them at once, so only a state's leader counts them all here.
            is_leader = _is_greatest(sizes) & _is_greatest(borrowed.nearby)
            sizes = np.where(is_leader, np.maximum(sizes, borrowed.nearby), sizes)

        fits = self.fits(progress)
        progress.memory.update({f"theta {number}": fit.step for number, (_, fit) in enumerate(fits)})
        has_fit = bool(fits) or self.tables is not None
        known = self._fitted(progress, stats, own, confidence, fits) if has_fit else own
        plan = self._plan(progress, stats, known, confidence)
        if borrowed is not None:
            # A pair that looks good only for its distance from a well sampled one is soon refuted by its own samples.
            doubling = (progress.stats.counts + _FEW_TRIES) / max(growth, 1e-9)
            sizes = np.maximum(sizes, np.minimum(_BORROWED_GROWTH * borrowed.turns(plan.actions), doubling))
        if has_fit:
            is_fitted = ~np.isnan(known.means) & (known.free_mass == 0)
            sizes = np.maximum(sizes, (is_fitted * known.effective_counts).reshape(sizes.shape))

        # The updates between solves use only a pair's own samples, so a solve cannot wait if samples are shared.
        borrows = borrowed is not None or (self.borrowing is not None and progress.epoch is None)
        can_wait = growth > 0 and not has_fit and self.sharing is None and not borrows
        # Getting to a seldom visited state is costly, and further tries there are cheap.
        sizes = sizes + _LINGERING * _stays(stats) * _seldom_visited(stats.counts)[:, None]
        return Epoch(
            plan=plan,
            confidence=confidence,
            growth=growth,
            due_counts=progress.stats.counts + np.maximum(1, np.floor(growth * sizes)),
            due_step=np.array([min(t + max(1, int(growth * t)), self.schedule.next_after(t))]),
            earliest_step=t + can_wait * _least_epoch_length(stats, known),
        )

    def policy(self, progress: Progress) -> Ints:
        """The optimal policy of the estimate, with no optimism."""
        stats, known = self._best_estimate(progress)
        return self._plan(progress, stats, known, self._confidence(progress, stats, is_optimistic=False)).actions

    def fits(self, progress: Progress) -> list[tuple[Fitter, Fit]]:
        return [
            (fitter, fitter.fit(progress.stats, progress.observations, progress.memory.get(f"theta {number}")))
            for number, fitter in enumerate(self.fitters)
        ]

    def _best_estimate(self, progress: Progress) -> tuple[Statistics, KnownEntries]:
        """The samples and the fitted laws that estimate each pair best, with all that the structure tells."""
        stats = self._shared(progress.stats)
        if self.borrowing is not None:
            stats = self.borrowing.smoothed(progress.stats, stats)
        return stats, self._with_fits(progress, self.known, self.fits(progress))

    def _with_radii(self, progress: Progress, stats: Statistics, confidence: Confidence) -> Confidence:
        """Once the rounds have begun, they take over from the eased thresholds, which then stop growing."""
        start = self.schedule.round_at(progress.t)
        if start is None:
            return confidence
        present = progress.round
        if present is None or present.start != start:
            present = Round(start, self._excursions(progress))
        thresholds = self.schedule.thresholds(self.settings, progress.t, stats.counts)
        evidence = Evidence(stats, self.known, confidence, thresholds, self.classes, row_buffer(stats, self.known))
        progress.round = with_new_samples(present, evidence, self.settings.growth)
        radii = progress.round.radii(self.available.shape[1])
        return confidence._replace(counted=self.schedule.first / progress.t, radii=radii)

    def _excursions(self, progress: Progress) -> Excursions:
        stats, known = self._best_estimate(progress)
        estimate = estimate_model(Samples.of(stats), None, self.available, self.reward_model, 0.0, None)
        is_told = (~np.isnan(known.means) & (known.free_mass == 0)).reshape(self.available.shape)
        is_estimated = self.available & ((stats.counts > 0) | is_told)
        return cheapest_excursions(with_known_parts(estimate, known), is_estimated, progress.stats.counts)

    def _shared(self, stats: Statistics) -> Statistics:
        return stats if self.sharing is None else self.sharing.shared(stats, self.available)

    def _borrowed(self, progress: Progress, shared: Statistics) -> Borrowed | None:
        if self.borrowing is None or progress.epoch is None:
            return None
        bias = progress.epoch.plan.bias * self.reward_model.scale
        evidence = np.broadcast_to(self.settings.threshold_at(progress.t, shared.counts), self.available.shape)
        return self.borrowing.borrowed(progress.stats, shared, self.known, self.reward_model, bias, evidence.flatten())

    def _bonuses_for(self, borrowed: Borrowed, progress: Progress, own: Statistics, confidence: Confidence) -> Floats:
        """They give each pair the lower of two bounds: that of its own samples, and that of the borrowed ones.

        The second is not eased, or it would be one more way to write off a good pair. Nor do the pairs of an
        excursion share its threshold, since they may all have borrowed the same samples.
        """
        assert progress.epoch is not None
        bias = progress.epoch.plan.bias
        in_full = confidence._replace(radii=self.schedule.thresholds(self.settings, progress.t, borrowed.stats.counts))
        planned = optimistic_values(borrowed.stats, self.known, confidence, bias)
        widened = optimistic_values(borrowed.stats, self.known, in_full, bias)
        alone = optimistic_values(own, self.known, confidence, bias)
        most = borrowed.bonuses + np.maximum(widened - planned, 0) * confidence.scale
        return ((alone - planned) * confidence.scale).clip(0, most)

    def _with_fits(self, progress: Progress, own: KnownEntries, fits: list[tuple[Fitter, Fit]]) -> KnownEntries:
        fitted = with_fits(own, fits, progress.t)
        return fitted if self.tables is None else self.tables.with_products(fitted, progress.stats)

    def _fitted(
        self,
        progress: Progress,
        stats: Statistics,
        own: KnownEntries,
        confidence: Confidence,
        fits: list[tuple[Fitter, Fit]],
    ) -> KnownEntries:
        """The fitted laws, with their bonuses."""
        fitted = self._with_fits(progress, own, fits)
        bias = self._plan(progress, stats, fitted, confidence).bias
        in_rewards = bias * confidence.scale
        bonuses = np.zeros(len(fitted.means))
        sharing = [fitter.pairs_per_parameter for fitter, _ in fits]
        if fits:
            bonuses += with_bonuses(fitted, fits, in_rewards, self.settings, progress.t).bonuses
        if self.tables is not None:
            bonuses += self.tables.bonuses(progress.stats, in_rewards, self.settings.evidence_at, progress.t)
            sharing.append(self.tables.pairs_per_parameter)
        if min(sharing) >= _WIDELY_SHARED:
            return fitted._replace(bonuses=own.bonuses + bonuses)  # A pair's own samples would only add noise.
        # A pair must not look better than by its own samples alone.
        alone = optimistic_values(stats, own, confidence, bias)
        room = (alone - optimistic_values(stats, fitted, confidence, bias)) * confidence.scale
        return fitted._replace(bonuses=own.bonuses + room.clip(-bonuses, bonuses))

    def _confidence(self, progress: Progress, stats: Statistics, is_optimistic: bool) -> Confidence:
        gain = 1.0 if progress.epoch is None else progress.epoch.plan.gain
        return Confidence.at(progress.t, stats, self.settings, self.reward_model, gain, is_optimistic)

    def _plan(
        self, progress: Progress, stats: Statistics, known: KnownEntries, confidence: Confidence
    ) -> OptimisticPlan:
        reference = int(progress.stats.counts.sum(axis=1).argmax())
        last = progress.epoch
        guess, gain = (np.zeros(len(self.available)), 0.0) if last is None else last.plan[1:3]
        return optimistic_plan(stats, known, confidence, reference, guess, gain, tolerance=0.1 / sqrt(progress.t))


def _is_greatest(table: Floats) -> Bools:
    return table == table.max(axis=1, keepdims=True)


def _seldom_visited(counts: Floats) -> Bools:
    visits = counts.sum(axis=1)
    return visits < _SELDOM * visits.mean()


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
