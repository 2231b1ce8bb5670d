"""Whether a witness ψ with a policy is confusing (Result 14a).

It must lie in Φ, equal φ on the kept pairs X, and have every KL finite. Some closed class of the policy must have

    its gain − g = Σ over i outside X of m(i) (lift(i) − δ(i)) > 0,   where m is its stationary law in ψ.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from del_opt._support.arrays import Bools, Floats, Ints, entry_rows
from del_opt.constants.proofs.membership import WITNESS_TOL, distance_from_structure
from del_opt.constants.proofs.network import Network
from del_opt.constants.proofs.witnesses import flaw_in_laws, sound_single_lifts
from del_opt.divergences.held_rows import Entries, mean_steps
from del_opt.divergences.witness import Witness
from del_opt.planning.graphs import closed_classes
from del_opt.structures.membership import reward_units

_MOST_VISITS = 1e4


def policy_flaws(network: Network, witnesses: Sequence[Witness]) -> list[str]:
    """`policy_flaw` of each."""
    sound = need_no_policy(network, witnesses).tolist()
    return ["" if is_sound else policy_flaw(network, each) for each, is_sound in zip(witnesses, sound, strict=True)]


def need_no_policy(network: Network, witnesses: Sequence[Witness]) -> Bools:
    """Those that need no policy: each passes a target at a state of R, to which optimal play brings it back."""
    sound = sound_single_lifts(network.setting, witnesses)
    dropped = network.setting.homes.dropped
    if dropped.any():
        for at in np.flatnonzero(sound).tolist():
            sound[at] = not dropped[Entries.of(witnesses[at]._held).states].any()
    return sound


def policy_flaw(network: Network, witness: Witness) -> str:
    """Why ψ proves nothing, or "" if it keeps X, is within `WITNESS_TOL` of Φ, and its policy gains more than g."""
    setting = network.setting
    mdp = setting.mdp
    pairs = witness.pairs
    policy = witness.policy
    if not mdp.available.flat[pairs].all() or network.kept[pairs].any() or len(set(pairs)) < len(pairs):
        return "it changes a pair that is kept or unavailable, or one pair twice"
    if policy is None or not mdp.available[np.arange(mdp.n_states), policy].all():
        return "it has no policy of available actions"
    if flaw := flaw_in_laws(mdp, witness):
        return flaw
    dropped = network.setting.homes.dropped
    rows = witness.sparse_rows
    if (~dropped[pairs // mdp.n_actions] @ rows)[dropped].any():
        return "it leads to a state that was dropped"
    outside = distance_from_structure(setting, witness)
    if not outside <= WITNESS_TOL:
        return f"it is outside the structure by {outside:.3g}"
    if not any(_gains_more(network, witness, route, outside) for route in _routes(network, witness, policy)):
        return "its policy does not gain more than the MDP's optimal one"
    return ""


def _chain(network: Network, witness: Witness, pairs: Ints) -> sparse.csr_array:
    """The laws of these pairs in ψ."""
    kernel = network.setting.mdp.kernel
    places = np.full(kernel.shape[0], -1)
    places[witness.pairs] = np.arange(len(witness.pairs))
    changed = places[pairs] >= 0
    order = np.argsort(np.concatenate([np.flatnonzero(~changed), np.flatnonzero(changed)]))
    new_rows = witness.sparse_rows[places[pairs[changed]]]
    return sparse.vstack([kernel[pairs[~changed]], new_rows], format="csr")[order]


def _routes(network: Network, witness: Witness, policy: Ints) -> list[Ints]:
    """For each closed class of the policy in ψ, the pairs outside X that it plays, if it has one at each node."""
    mdp = network.setting.mdp
    played = np.arange(mdp.n_states) * mdp.n_actions + policy
    classes = closed_classes(_chain(network, witness, played))
    counted = (classes >= 0) & ~network.setting.homes.dropped & ~network.setting.homes.kept.flat[played]
    routes = [played[counted & (classes == number)] for number in np.unique(classes[counted])]
    return [route for route in routes if len(np.unique(network.node[route // mdp.n_actions])) == len(route)]


def _gains_more(network: Network, witness: Witness, route: Ints, outside: float) -> bool:
    """The gain less g is the mean of lift − δ under the stationary law, to which the kept pairs add nothing."""
    setting = network.setting
    mdp = setting.mdp
    heights = setting.plan.heights
    laws = _chain(network, witness, route)
    pairs, changed, places = np.intersect1d(route, witness.pairs, return_indices=True)

    lifts = np.zeros(len(route))
    of_rows = mean_steps(witness.sparse_rows[places] - mdp.kernel[pairs], heights, pairs // mdp.n_actions)
    lifts[changed] = (witness.means[places] - mdp.rewards.flat[pairs]) + of_rows
    # Where K jumps, a ψ that gains only by leaving Φ would prove a wrong lower end.
    doubts = setting.rounding.gap_errors[route]
    doubts[changed] += 10 * outside * (reward_units(mdp, witness.means[places]) + setting.plan.span)
    visits = _visits(network, route, laws, int((route == witness.lifted).argmax()))
    return bool((visits >= 0).all() and visits @ (lifts - setting.gaps[route] - doubts) > 0)


def _visits(network: Network, route: Ints, laws: sparse.csr_array, anchor: int) -> Floats:
    """The stationary law of the route's pairs, up to a factor. Play that enters a home leaves by its one pair.

    Visits are counted between two to the anchor. If that is seldom visited they lose their digits, and even their sign,
    but still show a better anchor.
    """
    place_of_node = np.full(network.n_nodes, -1)
    place_of_node[network.node[route // network.setting.mdp.n_actions]] = np.arange(len(route))
    tails = entry_rows(laws.indptr)
    heads = place_of_node[network.node[laws.indices]]
    leaves = heads != tails
    moves = sparse.csc_array((laws.data[leaves], (heads[leaves], tails[leaves])), shape=(len(route),) * 2)
    if len(route) == 1:
        return np.ones(1)
    balance = (sparse.diags_array(moves.sum(axis=0)) - moves).tocsc()
    visits = _visits_between(balance, anchor)
    if not np.abs(visits).max() <= _MOST_VISITS:
        visits = _visits_between(balance, int(np.abs(visits).argmax()))
    return visits


def _visits_between(balance: sparse.csc_array, anchor: int) -> Floats:
    """The anchor's own row of the balance gives way to one that sets its visits to 1."""
    system = balance.copy()
    system.data[system.indices == anchor] = 0
    system[anchor, anchor] = 1
    try:
        factors = linalg.splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
    except RuntimeError:
        return np.full(system.shape[0], np.nan)
    return factors.solve(1.0 * (np.arange(system.shape[0]) == anchor))
