"""A closed form for most lifts in θ, from the Fisher information H of the rates (after Result 20).

Let r² = u·H u, and let no chance change by more than the share κ r of itself. As x − log(1 + x) ≥ x² / (2 (1 + |x|)),

    Σ η KL(u) ≥ G(r) = r² / (2 (1 + κ r)) ≥ x r − G*(x),   where   G*(x) = 2 (x / (1 + √(1 − 2 κ x)))².

A lift s·u is at most r times the length of s under H's inverse.
"""

import numpy as np

from del_opt._support.arrays import Floats
from del_opt.constants.proofs.steps import Terms

_MOST_CHANGE = 1.0  # A term with a greater κ would spoil the bound for all. It is left out, which only lowers H.
_SAFETY = 1 + 1e-6  # for the rounding of H's inverse


def by_fisher_information(terms: Terms, slopes: Floats, needs: Floats, prices: Floats | float) -> Floats:
    """For each row s of `slopes`, at most the least Σ η KL(u) + price·(need − s·u)₊."""
    whitening, change = _whitening(terms)
    if whitening is None:
        return np.zeros(len(slopes))
    lengths = _SAFETY * np.hypot.reduce(slopes @ whitening, axis=1, initial=0)  # A square of rewards may underflow.
    radii = np.maximum(needs, 0) / lengths
    best = radii * (2 + change * radii) / (2 * (1 + change * radii) ** 2)  # the slope of G
    pulls = np.minimum(best / _SAFETY, prices * lengths)
    return pulls * radii - 2 * (pulls / (1 + np.sqrt(1 - 2 * change * pulls))) ** 2


def _whitening(terms: Terms) -> tuple[Floats | None, float]:
    """W with W Wᵀ = H⁻¹, and κ. There is none if the rates leave some direction all but unseen."""
    sizes = np.where(terms.is_normal, 1, terms.chances)
    shares = terms.slopes / np.where(sizes > 0, sizes, np.inf)[:, None]
    masses = terms.weights * sizes
    for _ in range(4):
        fisher = (shares.T * masses) @ shares
        scales = np.sqrt(np.diagonal(fisher))
        if not (len(scales) and np.isfinite(fisher).all() and scales.all()):
            break
        eigenvalues, axes = np.linalg.eigh(fisher / scales / scales[:, None])
        if eigenvalues[0] < 1e-8:
            break
        whitening = axes / np.sqrt(eigenvalues) / scales[:, None]
        changes = np.where((masses > 0) & ~terms.is_normal, np.linalg.norm(shares @ whitening, axis=1), 0)
        if changes.max() <= _MOST_CHANGE:
            return whitening, _SAFETY * float(changes.max())
        masses = np.where(changes > _MOST_CHANGE / 2, 0, masses)
    return None, np.inf
