"""A lower estimate of f_j from one half-space that holds every ψ which lifts j (Result 9a).

Multipliers add the lift and the structure's constraints up to Σ_i v_i·(ψ_i − φ_i) ≥ c. With the surplus Λ of Result 2,

    f_j(η) ≥ c − Σ_i η(i) Λ_i(v_i / η(i)),   and f_j = ∞ if no laws of finite KL reach the half-space.
"""

from collections import defaultdict

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt.constants.proofs.constraints import CANCELLED, Constraints, HalfSpace, of_edges
from del_opt.constants.proofs.multipliers import Multipliers
from del_opt.constants.proofs.setting import Setting
from del_opt.constants.proofs.shapes import require
from del_opt.divergences.tilts import surpluses
from del_opt.structures.lipschitz_nearby import DistanceRows

_FARTHEST = 1e3  # times the spread of the rewards: how far a normal mean is charged for what does not cancel on it


def by_half_spaces(setting: Setting, rates: Floats, pairs: Ints, multipliers: Multipliers) -> Floats:
    """The estimate for each of `pairs`: the least over the branches of a union."""
    mdp = setting.mdp
    require(mdp.reward_model.form is not None, f"half-spaces prove nothing about {mdp.reward_model} rewards")
    shown = dict.fromkeys(pairs.tolist(), 0.0)
    if multipliers.edges:
        distances = DistanceRows(setting.structure, *mdp.available.shape)
        require(distances.has_any, "the structure has no distances")
        for edges in (each for each in multipliers.edges if each.pair in shown):
            shown[edges.pair] = max(
                shown[edges.pair], least_information(setting, rates, of_edges(setting, distances, edges))
            )

    by_pair = defaultdict(list)
    for rows in (each for each in multipliers.rows if each.pair in shown):
        by_pair[rows.pair].append(rows)
    constraints = Constraints(setting)
    for pair, proofs in by_pair.items():
        branches = constraints.branches(pair)
        by_branch = np.zeros(len(branches))
        for rows in proofs:
            require(0 <= rows.branch < len(branches), "the structure has no such branch")
            half_space = constraints.half_space(branches[rows.branch], rows)
            by_branch[rows.branch] = max(by_branch[rows.branch], least_information(setting, rates, half_space))
        shown[pair] = max(shown[pair], by_branch.min())
    return np.array(list(shown.values()))


def least_information(setting: Setting, rates: Floats, space: HalfSpace) -> float:
    """The estimate from one half-space; 0 if its arithmetic overflows."""
    form = setting.mdp.reward_model.form
    assert form is not None
    means = setting.mdp.rewards.ravel()
    reach, surplus = _of_finite_laws(space.chances, space.row_slopes, rates[space.row_pairs])

    paying = np.flatnonzero(space.mean_slopes)
    slopes = space.mean_slopes[paying]
    has_ceiling = True
    if form.sigma:
        has_ceiling = bool((np.abs(slopes) <= CANCELLED * space.mean_sizes[paying]).all())
        reach += _FARTHEST * (np.ptp(means) + setting.plan.span) * np.abs(slopes).sum()
        surplus += ((form.sigma * slopes) ** 2 / rates[paying]).sum() / 2
    else:
        sides = np.column_stack([side.chance(means[paying]) for side in form.sides])
        of_coins = _of_finite_laws(sides, np.column_stack([slopes * form.width, 0 * slopes]), rates[paying])
        reach += of_coins[0]
        surplus += of_coins[1]

    if not np.isfinite([reach, space.level, space.rounding]).all():
        return 0.0
    cannot_pass = reach < space.level - space.rounding + space.price * setting.rounding.tolerances[space.pair]
    # All of the reach is had only by taking a chance to 0, at an infinite KL.
    needs_certainty = not form.sigma and 1e6 * space.rounding < reach <= space.level * (1 + 1e-12)
    if has_ceiling and (cannot_pass or needs_certainty):
        return np.inf
    return float(np.fmax(space.level - space.rounding - surplus, 0))


def _of_finite_laws(chances: Floats, slopes: Floats, rates: Floats) -> tuple[float, float]:
    """The greatest slopes·(q − p), and the greatest of that less rates·KL. A slope of −inf marks a known chance."""
    free = np.where(slopes == -np.inf, 0, chances)
    masses = free.sum(axis=1)
    depths = np.where(free > 0, slopes.max(axis=1, keepdims=True) - slopes, 0)
    reaches = (free * depths).sum(axis=1)
    gains = reaches.copy()
    seen = (reaches > 0) & (rates > 0)
    by_law = surpluses(free[seen] / masses[seen, None], slopes[seen] / rates[seen, None])
    gains[seen] = np.fmin(reaches[seen], rates[seen] * masses[seen] * np.where(by_law >= 0, by_law, np.inf))
    return float(reaches.sum()), float(gains.sum())
