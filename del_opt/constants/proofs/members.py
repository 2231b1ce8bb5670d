"""A finite structure: Σ η KL(ψ) ≥ 1 for each member ψ that is confusing (Results 10 and 16).

A member that equals φ on the kept pairs, and has every KL finite, is confusing when the MDP on the nodes, in which each
column has the member's law and pays its lift less its gap, has a positive optimal gain. With one node, that is when
some pair passes its target.
"""

from collections.abc import Iterator

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints, entry_rows, ranks_within
from del_opt.constants.proofs.network import Network
from del_opt.constants.proofs.setting import Setting
from del_opt.divergences.held_rows import row_divergences
from del_opt.model.mdp import MDP, precision_of_numbers
from del_opt.model.rewards import Gaussian
from del_opt.planning.planner import plan


def by_members(setting: Setting, rates: Floats, pairs: Ints) -> Floats:
    """f_j for each of `pairs`; 0 if the structure is not finite."""
    members = setting.structure.members(setting.mdp)
    if members is None:
        return np.zeros(len(pairs))
    least = np.full(len(pairs), np.inf)
    columns = setting.suboptimal
    for member, information in _alternatives(setting.mdp, members, setting.gaps == 0, columns, rates[columns]):
        excesses = setting.excesses(pairs, member.kernel[pairs], member.rewards.ravel()[pairs])
        passes = ~(excesses <= setting.rounding.tolerances[pairs])
        least[passes] = np.minimum(least[passes], information)
    return least


def member_flaws(network: Network, rates: Floats, members: list[MDP], tol: float) -> Iterator[str]:
    for member, information in _alternatives(network.setting.mdp, members, network.kept, network.columns, rates):
        if not information >= 1 - tol and _gains_more(network, member):
            yield f"against one member, the rates give {information:.9g} where 1 is needed"


def _alternatives(
    mdp: MDP, members: list[MDP], kept: Bools, columns: Ints, rates: Floats
) -> Iterator[tuple[MDP, float]]:
    """The members that equal φ on the `kept` pairs and have every KL finite, each with its Σ η KL."""
    rows = mdp.kernel[columns]
    means = mdp.rewards.ravel()
    kept_pairs = np.flatnonzero(kept)
    kept_rows = mdp.kernel[kept_pairs]
    for member in members:
        new_means = member.rewards.ravel()
        of_means = 16 * max(precision_of_numbers(mdp), precision_of_numbers(member))
        if not np.allclose(new_means[kept], means[kept], of_means, of_means * mdp.reward_scale):
            continue
        if (abs(member.kernel[kept_pairs] - kept_rows) > 16 * max(mdp.precision, member.precision) * kept_rows).nnz:
            continue
        divergences = row_divergences(rows, member.kernel[columns])
        divergences += mdp.reward_model.divergence(means[columns], new_means[columns])
        if np.isfinite(divergences).all() and divergences.any():
            yield member, float(rates @ divergences)


def _gains_more(network: Network, member: MDP) -> bool:
    setting = network.setting
    pairs = network.columns
    rows = member.kernel[pairs]
    if setting.homes.dropped[rows.indices].any():
        return False
    excesses = setting.excesses(pairs, rows, member.rewards.ravel()[pairs])
    excesses -= setting.rounding.of_values[pairs] * (excesses != -network.gaps)
    actions = ranks_within(network.source)
    owners = entry_rows(rows.indptr)
    on_nodes = MDP.from_outcomes(
        states=network.source[owners],
        actions=actions[owners],
        next_states=network.node[rows.indices],
        probabilities=rows.data,
        rewards=excesses[owners],
        n_states=network.n_nodes,
        n_actions=int(actions.max()) + 1,
        reward_model=Gaussian(setting.mdp.reward_scale),
    )
    return not plan(on_nodes, tie_tol=0).gain <= 0
