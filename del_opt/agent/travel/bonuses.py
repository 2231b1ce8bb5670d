"""Planning with a fit of θ: the fitted laws, and an exploration bonus for the error in θ."""

import numpy as np

from del_opt._support.arrays import Floats, entry_rows, totals_by
from del_opt.agent.estimation.known_entries import KnownEntries
from del_opt.agent.knowledge.fitting import Fit, Fitter
from del_opt.agent.settings import Settings


def with_fits(known: KnownEntries, fits: list[tuple[Fitter, Fit]], t: int) -> KnownEntries:
    """The fitted laws, taken as known in place of those that had to be learnt."""
    leverage = np.full(len(known.means), 1 / t)
    for fitter, fit in fits:
        family = fitter.family.moved(fit.step)
        model = fitter.model
        if fitter.of_rewards:
            means = family.means.clip(model.low, model.high)
            known = known._replace(means=means)
            if not model.is_joint:
                noise = (means - model.low) * (model.high - means) if model.bounded else model.scale**2
                errors = ((family.mean_slopes @ fit.spread) ** 2).sum(axis=1)
                leverage += errors / np.maximum(noise, 1e-12 * model.scale**2)
        if fitter.of_moves:
            chances = np.maximum(family.laws.probabilities, 0)
            sums = totals_by(family.owners, chances, len(leverage))
            known = known._replace(
                indptr=family.laws.indptr.astype(np.int64),
                next_states=family.laws.next_states.astype(np.int64),
                chances=chances / np.maximum(sums, 1e-300)[family.owners],
                free_mass=np.zeros(len(leverage)),
            )
            errors = ((family.slopes @ fit.spread) ** 2).sum(axis=1)
            leverage += totals_by(family.owners, errors / np.maximum(chances, 1e-12), len(leverage))
    return known._replace(effective_counts=1 / leverage)


def with_bonuses(
    known: KnownEntries, fits: list[tuple[Fitter, Fit]], bias: Floats, settings: Settings, t: int
) -> KnownEntries:
    """Give each pair a bonus: the most that its value r + p·w gains at a θ which the samples do not rule out.

    `bias` is that of the fitted laws, in the units of the rewards.
    """
    model = fits[0][0].model
    bonuses = np.zeros(len(known.means))
    evidence = settings.evidence_at(t, np.log1p(t / known.effective_counts))
    for fitter, fit in fits:
        family = fitter.family
        slopes = family.mean_slopes * fitter.of_rewards
        if fitter.of_moves:
            slopes = slopes + family.by_pair(bias[family.laws.next_states]) @ family.slopes
        whitened = slopes @ fit.spread
        # Away from a limit such as a chance of 0, the log-likelihood is flatter than its parabola. As in Bernstein's
        # inequality, the second term allows for that, and fades as the limit falls many standard errors behind.
        skew = (whitened @ fit.limits.T).max(axis=1, initial=0)
        bonuses += np.sqrt(2 * evidence) * np.linalg.norm(whitened, axis=1) + 2 / 3 * evidence * skew

    ahead = totals_by(entry_rows(known.indptr), known.chances * bias[known.next_states], len(bonuses))
    of_rewards = np.nan_to_num(model.high - known.means, posinf=np.inf)
    of_moves = (bias.max() - ahead) * any(fitter.of_moves for fitter, _ in fits)
    return known._replace(bonuses=np.minimum(bonuses, of_rewards + of_moves))
