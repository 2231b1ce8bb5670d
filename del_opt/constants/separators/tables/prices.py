"""The price λ at which a lift is just enough, for many lifts at once."""

from collections.abc import Callable

import numpy as np

from del_opt._support.arrays import Floats, Ints

_LONGEST_STEP = 12.0  # in log λ
_WIDEST = 60.0  # A lift that falls short at e^60 times its first price is out of reach.
_MOST_STEPS = 80


def search_prices(ratios: Callable[[Floats, Ints], tuple[Floats, Floats]], guesses: Floats, tol: float) -> None:
    """Try prices for each lift until it is just above what is needed, by secants in log λ within a bracket.

    `ratios(prices, places)` keeps what it wants of each try. It returns the lift over what is needed, which rises from
    0 with the price, or NaN if that lift needs no more work. It also returns the slope of log information in the
    ratio. That is 2 for a small lift, and far more near a ceiling, where the ratio must be so much nearer to 1.
    """
    first = np.log(guesses)
    now = first.copy()
    low = np.full(len(now), -np.inf)
    high = np.full(len(now), np.inf)
    before = now - 1
    missed_before = np.full(len(now), np.nan)
    active = np.arange(len(now))
    for _ in range(_MOST_STEPS):
        if not len(active):
            break
        at = now[active]
        found, elasticities = ratios(np.exp(at), active)
        allowed = np.maximum(2 * tol / np.fmax(elasticities, 2), 1e-15)
        high[active] = np.where(found >= 1, at, high[active])
        low[active] = np.where(found < 1, at, low[active])
        with np.errstate(all="ignore"):
            missed = np.log(np.maximum(found, 1e-3) / (1 + allowed / 2))
            slopes = np.where(
                np.isnan(missed_before[active]), 1, (missed - missed_before[active]) / (at - before[active])
            )
            proposed = at - np.clip(missed / np.maximum(slopes, 1e-300), -_LONGEST_STEP, _LONGEST_STEP)
            widths = high[active] - low[active]
            is_slow = np.abs(missed) > 0.7 * np.abs(missed_before[active])
            bisects = np.isfinite(widths) & (is_slow | ~((low[active] < proposed) & (proposed < high[active])))
            now[active] = np.where(bisects, low[active] + widths / 2, proposed)
        before[active] = at
        missed_before[active] = missed
        is_met = (found >= 1) & (found <= 1 + allowed)
        gives_up = np.isnan(found) | (widths <= 1e-5 * tol + 1e-14) | (np.abs(at - first[active]) > _WIDEST)
        active = active[~(is_met | gives_up)]
