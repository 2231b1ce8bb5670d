"""A lower estimate of f_j for a structure that is affine in θ (Results 19 and 20).

A step u lifts j by s_j·u. Planes whose normals add up to s_j give s_j·u ≤ α Σ η KL(u) + c. If half of each law is free,
that half adds a lift t at the cost η(j) K_inf(t). A tangent of K_inf with the slope m, which is 0 at t₀, gives
t ≤ α η(j) K_inf(t) + t₀ whenever α η(j) m ≥ 1, and t is never above its ceiling. The two must make up the gap, so

    f_j(η) ≥ (δ(j) − t₀ − c) / α,   and f_j = ∞ if α = 0 and the gap is not made up.
"""

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt.constants.proofs.fisher import by_fisher_information
from del_opt.constants.proofs.multipliers import Combinations, ParameterProof
from del_opt.constants.proofs.setting import Setting
from del_opt.constants.proofs.shapes import below, require, sparse_table, table
from del_opt.constants.proofs.steps import Steps, Terms
from del_opt.divergences.k_inf import k_inf
from del_opt.model.validation import FLOAT64
from del_opt.structures.in_parameters import is_in_parameters, is_partly_in_parameters

_CANCELLED = 1e-9  # The normals must add up to a slope to within this share of its greatest entry.


class ParameterLifts:
    def __init__(self, setting: Setting, rates: Floats, proof: ParameterProof) -> None:
        self.has_free_half = is_partly_in_parameters(setting.structure, setting.mdp)
        require(self.has_free_half or is_in_parameters(setting.structure, setting.mdp), "Φ is not affine in θ")
        self.setting = setting.with_theta_known if self.has_free_half else setting
        self.rates = rates
        self.steps = Steps.of(setting, setting.gaps == 0, ~setting.plan.recurrent, proof)
        self.terms = self.steps.terms(rates)
        self.slopes = self.steps.lift_slopes(setting.plan.heights)
        self.ceilings = self.setting.ceilings(setting.plan.heights) if self.has_free_half else np.zeros(len(rates))

    def in_closed_form(self, pairs: Ints) -> Floats:
        """The estimates that need no plane."""
        gaps = self.setting.least_gaps[pairs]
        slopes = self.slopes[pairs]
        shown = by_fisher_information(self.terms, slopes, gaps - self.ceilings[pairs], np.inf)
        alone = np.full(len(pairs), np.inf)
        if self.has_free_half:
            own = self.setting.cheapest_lifts(pairs)
            prices = self.rates[pairs] * own.multiplier
            shown = np.fmax(shown, by_fisher_information(self.terms, slopes, own.cost / own.multiplier, prices))
            alone = np.where(own.cost == np.inf, np.inf, self.rates[pairs] * own.cost)
        return np.where(slopes.any(axis=1), shown, alone)

    def by_planes(self, proof: ParameterProof) -> Floats:
        """The estimate for each of the proof's `pairs`."""
        setting = self.setting
        pairs = below(proof.pairs, len(self.rates))
        shares, constants, misses = combined(self.steps, self.terms, proof, proof.lifts, self.slopes[pairs])
        free = self.ceilings[pairs]
        if self.has_free_half:
            rises = table(proof.rises, len(pairs))
            tangents = k_inf(setting.laws, setting.plan.heights, pairs, rises.clip(0, 2 * setting.gaps[pairs]))
            roots = rises.clip(0, 2 * setting.gaps[pairs]) - tangents.cost / tangents.multiplier
            is_steep = np.isfinite(roots) & (shares * self.rates[pairs] * tangents.multiplier >= 1)
            free = np.where(is_steep, np.minimum(free, roots), free)
        allowed = setting.gaps[pairs] * (1 + 512 * FLOAT64) + 2 * setting.rounding.tolerances[pairs]
        cannot_pass = (shares == 0) & (constants + misses + free <= allowed)
        information = np.where(shares > 0, (setting.least_gaps[pairs] - free - constants) / shares, 0)
        return np.where(cannot_pass, np.inf, information)


def by_parameters(setting: Setting, rates: Floats, pairs: Ints, proof: ParameterProof) -> Floats:
    lifts = ParameterLifts(setting, rates, proof)
    by_pair = np.zeros(len(rates))
    shown = lifts.by_planes(proof)
    np.fmax.at(by_pair, proof.pairs, shown)
    return np.fmax(by_pair[pairs], lifts.in_closed_form(pairs))


def combined(
    steps: Steps, terms: Terms, proof: ParameterProof, sums: Combinations, slopes: Floats
) -> tuple[Floats, Floats, Floats]:
    """α and c for each row of `slopes`, and by how much the normals miss it. c is inf if that is beyond rounding."""
    weights = sparse_table(*sums, (len(slopes), len(proof.planes)))
    require((sums.weights >= 0).all(), "a plane has a negative weight")
    found = [steps.inequality(terms, plane) for plane in proof.planes]
    normals = np.reshape([each.normal for each in found], (len(found), steps.size))
    constants, informs, errors = np.reshape([each[1:] for each in found], (len(found), 3)).T
    misses = np.abs(weights @ normals - slopes).sum(axis=1)
    allowed = max(_CANCELLED, steps.family.noise) * np.abs(slopes).max(axis=1, initial=0)
    return weights @ informs, np.where(misses + weights @ errors <= allowed, weights @ constants, np.inf), misses
