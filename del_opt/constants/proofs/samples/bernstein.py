"""Bernstein's inequality on sums of lifts: it confirms an enclosure of π's value, and bounds the information.

In an MDP ψ, π's value is V + D. While D is in an enclosure, Result 36 gives for any weights c and every s > 0

    Σ η KL  ≥  s Σ c ℓ − Σ s² c² v / 2 (η − s c b).

Both a difference of D and an advantage are such sums Σ c ℓ.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt.constants.proofs.samples.forms import Enclosure
from del_opt.constants.proofs.samples.problem import Problem
from del_opt.constants.proofs.shapes import require, table

_BISECTIONS = 24
_MOST_TERMS = 4e6  # differences that need the inequality, times states


class Range(NamedTuple):
    """low ≤ D − centre·D ≤ high, and D(y) − D(z) ≤ apart[y, z]."""

    low: Floats
    high: Floats
    apart: Floats

    @classmethod
    def point(cls, n_states: int) -> "Range":
        return cls(np.zeros(n_states), np.zeros(n_states), np.zeros((n_states, n_states)))


class _Spreads(NamedTuple):
    """v, and then b for a positive c and for a negative one, as the two rows of an array."""

    variances: Floats
    near: Floats
    """Over the outcomes that φ allows."""
    far: Floats
    """Over those that ψ may allow."""


def confirmed(problem: Problem, rates: Floats, enclosure: Enclosure, level: float) -> Range:
    """The enclosure, if it holds D for every ψ within the information `level`. `rates` are those of the laws.

    Each of its bounds must hold outright, or follow from others, or be strictly implied by the enclosure as a whole.
    """
    n_states = problem.mdp.n_states
    centre = table(enclosure.centre, n_states)
    require((centre >= 0).all() and abs(centre.sum() - 1) < 1e-12, "the enclosure's centre is no distribution")
    low, high = (table(each, n_states) for each in (enclosure.low, enclosure.high))
    apart = table(enclosure.apart, n_states, n_states)
    within = Range(low, high, apart)

    outright = _outright(problem, rates, enclosure, level)
    rising = ~(high >= outright @ centre)
    falling = ~(-low >= centre @ outright)
    firsts, seconds = np.nonzero(~(apart >= np.minimum(outright, high[:, None] - low)))
    require(len(firsts) * n_states <= _MOST_TERMS, "the enclosure has too many bounds of its own")

    influence = problem.values_in(problem.phi.inverse)  # D = influence (ℓ − δ), at π's pairs
    centred = influence - centre @ influence
    weights = np.vstack([centred[rising], -centred[falling], influence[firsts] - influence[seconds]])
    sizes = np.concatenate([high[rising], -low[falling], apart[firsts, seconds]]) - np.abs(weights) @ _slack(problem)
    laws, weights = _by_law(problem, weights)
    shown = _information(weights, rates[laws], _spreads(problem, laws, within), sizes)
    require((shown > level).all(), "its enclosure leaves out MDPs that matter")
    return within


def closed_form(problem: Problem, rates: Floats, within: Range) -> Floats:
    """Result 37: for each rival, at most the information against the MDPs of the enclosure in which it beats π."""
    rivals = problem.rivals
    laws, weights = _by_law(problem, problem.phi.shares[rivals])
    own = problem.law_of[rivals]
    is_own = own[:, None] == laws

    # A last column has the rival's own law, unless that is one of π's.
    weights = np.column_stack([weights + is_own, ~is_own.any(axis=1)])
    columns = np.column_stack([np.tile(laws, (len(rivals), 1)), own])
    spreads = _spreads(problem, np.arange(len(rates)), within)
    by_rival = _Spreads(*(each[..., columns] for each in spreads))
    return _information(weights, rates[columns], by_rival, problem.least_gaps[rivals])


def _slack(problem: Problem) -> Floats:
    """The most by which V misses π's equations."""
    return (np.abs(problem.phi.residuals) + problem.phi.errors)[problem.played]


def _by_law(problem: Problem, weights: Floats) -> tuple[Ints, Floats]:
    """π's laws, and the weights of its pairs summed for each."""
    laws, places = np.unique(problem.law_of[problem.played], return_inverse=True)
    return laws, weights @ sparse.eye_array(len(laws), format="csr")[places]


def _outright(problem: Problem, rates: Floats, enclosure: Enclosure, level: float) -> Floats:
    """Bounds on each D(y) − D(z) that need no enclosure: a value spans at most what its rewards do, over 1 − γ."""
    played = problem.played
    all_laws = problem.laws
    values = problem.phi.values
    slack = 2 * _slack(problem).max()
    is_free = all_laws.free_means[played] | (problem.mdp.reward_model.is_joint & all_laws.is_free[played].any(axis=1))
    means = all_laws.means[played]
    of_rewards = np.where(is_free, all_laws.high, means).max() - np.where(is_free, all_laws.low, means).min()
    bounds = (of_rewards + slack) / (1 - problem.discount) - (values[:, None] - values)

    # D is a value too. Its rewards are the lifts under V itself.
    laws = np.tile(problem.law_of[played], 2)
    spreads = _Spreads(*(each[..., None] for each in _spreads(problem, laws, Range.point(len(played)))))
    signs = np.repeat([1.0, -1.0], len(played))
    sizes = np.repeat([enclosure.rise, enclosure.fall], len(played))
    if (_information(signs[:, None], rates[laws, None], spreads, sizes) > level).all():
        bounds = np.minimum(bounds, (enclosure.rise + enclosure.fall + slack) / (1 - problem.discount))
    np.fill_diagonal(bounds, 0)
    return bounds


def _spreads(problem: Problem, laws: Ints, within: Range) -> _Spreads:
    """Those of the worths of each law's outcomes, under any value in the enclosure."""
    all_laws = problem.laws
    discount = problem.discount
    states = all_laws.states[laws]
    masses = all_laws.chances[laws].sum(axis=1)
    chances = all_laws.chances[laws] / np.where(masses > 0, masses, 1)[:, None]
    worths = all_laws.rewards[laws] - all_laws.means[laws, None] + discount * problem.phi.values[states]
    worths -= (chances * worths).sum(axis=1, keepdims=True)

    # D has at most this variance, and lies at most so far above its mean and below it.
    owners = np.arange(len(laws))[:, None]
    moves = np.zeros((len(laws), problem.mdp.n_states))
    np.add.at(moves, (owners, states), chances)
    by_differences = (moves @ np.maximum(within.apart, within.apart.T) ** 2 * moves).sum(axis=1) / 2
    of_change = np.minimum(by_differences, moves @ np.maximum(-within.low, within.high) ** 2)
    above = (moves @ within.apart.T)[owners, states]
    below = (moves @ within.apart)[owners, states]

    deviations = np.sqrt((chances * worths**2).sum(axis=1)) + discount * np.sqrt(of_change)
    distances = np.array([worths + discount * above, discount * below - worths])
    near = distances.max(axis=2, initial=0, where=chances > 0)
    far = distances.max(axis=2, initial=0, where=all_laws.is_free[laws])
    own = _of_rewards(problem, all_laws.means[laws], all_laws.free_means[laws])
    return _Spreads(masses * deviations**2 + own.variances, np.maximum(near, own.near), np.maximum(far, own.far))


def _of_rewards(problem: Problem, means: Floats, is_free: Bools) -> _Spreads:
    """Those of rewards with a law of their own: a coin, a normal law or a count."""
    laws = problem.laws
    if laws.width:
        far = np.array([laws.high - means, means - laws.low])
        variances = far[0] * far[1]
    else:
        far = np.outer([laws.jump, 0], np.ones(len(means)))
        variances = laws.sigma**2 + laws.jump * means
    return _Spreads(variances * is_free, far * (is_free & (variances > 0)), far * is_free)


def _information(weights: Floats, rates: Floats, spreads: _Spreads, sizes: Floats) -> Floats:
    """For each row c of `weights`, at most the information with which Σ c ℓ reaches its size."""
    per_sample = np.abs(weights) / np.maximum(rates, 1e-300)
    variances = per_sample * (np.abs(weights) * spreads.variances)
    near = per_sample * np.where(weights > 0, *spreads.near)
    far = per_sample * np.where(weights > 0, *spreads.far)

    def bound(prices: Floats) -> Floats:
        rooms = np.maximum(1 - prices[:, None] * near, 0)
        return prices * (sizes - prices * (variances / rooms).sum(axis=1) / 2)

    # The inequality holds for any s from `low` to `high`, and is concave in s.
    low = np.zeros(len(sizes))
    high = np.fmin(np.fmin(sizes / variances.sum(axis=1), 1 / far.max(axis=1)), 1e100 / sizes)
    for _ in range(_BISECTIONS):
        prices = (low + high) / 2
        rooms = 1 - prices[:, None] * near
        rises = sizes > prices * (variances * (1 + rooms) / rooms**2).sum(axis=1) / 2
        low = np.where(rises, prices, low)
        high = np.where(rises, high, prices)
    return np.where(sizes > 0, np.fmax(np.fmax(bound(low), bound(high)), 0), 0)
