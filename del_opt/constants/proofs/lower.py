"""The lower end, by weak duality (Results 8 and 14b).

Let confusing MDPs ψ_c have weights μ_c ≥ 0 with Σ_c μ_c KL_c(i) ≤ δ_v(i) at every pair i. Then feasible rates cost

    Σ η δ = Σ η δ_v ≥ Σ_c μ_c Σ η KL_c ≥ Σ μ_c.

Without flows, the potential v is 0.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from del_opt._support.arrays import Floats, entry_rows, totals_by
from del_opt.constants.proofs.network import Network
from del_opt.constants.proofs.policies import policy_flaws
from del_opt.constants.proofs.setting import ROUNDING, Setting
from del_opt.constants.proofs.witnesses import lift_flaw, sound_single_lifts
from del_opt.divergences.witness import Witness
from del_opt.divergences.witness_table import information_of, weights_of

_MOST_FLAWED = 50


def lower_flaws(setting: Setting, witnesses: Sequence[Witness], lower: float, slack: Floats) -> Iterator[str]:
    """Without flows. Each suboptimal pair's load may pass its gap by the share `slack`."""
    weights = weights_of(witnesses)
    n_flawed = 0
    for at in np.flatnonzero(~(sound_single_lifts(setting, witnesses) & (weights >= 0))).tolist():
        flaw = lift_flaw(setting, witnesses[at]) if weights[at] >= 0 else "its weight is negative"
        if flaw:
            n_flawed += 1
            yield f"witness {at} proves nothing: {flaw}"
        if n_flawed == _MOST_FLAWED:
            yield "the witnesses after that one were not checked"
            break
    if not n_flawed:
        pairs = setting.suboptimal
        loads = (information_of(setting.mdp, witnesses).T @ weights)[pairs] / setting.gaps[pairs]
        if not (loads <= 1 + slack).all():
            name = setting.mdp.pair_name(pairs[loads.argmax()])
            yield f"the weights are not feasible: they load {name} with {loads.max():.9g} times its gap"
    yield from _sum_flaws(weights.sum(), lower)


def lower_flaws_with_flows(
    network: Network, witnesses: Sequence[Witness], lower: float, potential: Floats
) -> Iterator[str]:
    mdp = network.setting.mdp
    if len(potential) != network.n_nodes:
        yield "the duals of the flow rows are not one for each node"
        return
    weights = weights_of(witnesses)
    flaws = np.where(weights >= 0, policy_flaws(network, witnesses), "its weight is negative").tolist()
    yield from (f"witness {at} proves nothing: {flaw}" for at, flaw in enumerate(flaws) if flaw)
    if any(flaws):
        return

    information = information_of(mdp, witnesses)[:, network.columns]
    information.eliminate_zeros()
    overloaded = ~(information.T @ weights <= network.least_gaps_under(potential) * (1 + ROUNDING))
    if overloaded.any():
        name = mdp.pair_name(network.columns[overloaded.argmax()])
        yield f"the weights are not feasible: they load {name} with more than its gap"

    # Play may start in any region. It then pays only for the witnesses that change nothing outside that one.
    n_regions = network.setting.homes.n_regions
    touched = entry_rows(information.indptr) * n_regions + network.region[network.source[information.indices]]
    owners, regions = np.divmod(np.unique(touched), n_regions)
    is_within = np.bincount(owners)[owners] == 1
    yield from _sum_flaws(totals_by(regions, weights[owners] * is_within, n_regions).min(), lower)


def _sum_flaws(total: float, lower: float) -> Iterator[str]:
    if not lower <= total * (1 + ROUNDING):
        yield f"the weights sum to {total:.9g}, which is below the lower end"
