"""Whether a witness is confusing, by evaluating its policy."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from del_opt._support.arrays import Bools, Floats, Ints, entry_rows
from del_opt.formulations.held_rows import Entries, mean_steps
from del_opt.formulations.network import Network
from del_opt.formulations.witness import WITNESS_TOL, Witness
from del_opt.formulations.witness_table import information_of, sound_single_lifts
from del_opt.planning.graphs import closed_classes
from del_opt.structures.membership import reward_units


def policy_flaws(network: Network, witnesses: Sequence[Witness]) -> list[str]:
    """`policy_flaw` of each."""
    sound = sound_doors(network, witnesses).tolist()
    return ["" if is_sound else policy_flaw(network, each) for each, is_sound in zip(witnesses, sound, strict=True)]


def sound_doors(network: Network, witnesses: Sequence[Witness]) -> Bools:
    """Those that need no policy: each passes a target at a state of R, to which optimal play brings it back."""
    sound = sound_single_lifts(network.question, witnesses)
    dropped = network.homes.dropped
    if dropped.any():
        for at in np.flatnonzero(sound).tolist():
            sound[at] = not dropped[Entries.of(witnesses[at]._held).states].any()
    return sound


def column_information(network: Network, witnesses: Sequence[Witness]) -> sparse.csr_array:
    """The KL of each witness at each column, with no stored zeros."""
    information = information_of(network.question.mdp, witnesses)[:, network.columns]
    information.eliminate_zeros()
    return information


def policy_flaw(network: Network, witness: Witness) -> str:
    """Why ψ proves nothing, or "" if it keeps X, is within `WITNESS_TOL` of Φ, and its policy gains more than g."""
    question = network.question
    mdp = question.mdp
    pairs = witness.pairs
    policy = witness.policy
    if not mdp.available.flat[pairs].all() or network.flow.kept.flat[pairs].any() or len(set(pairs)) < len(pairs):
        return "it changes a pair that is kept or unavailable, or one pair twice"
    if policy is None or not mdp.available[np.arange(mdp.n_states), policy].all():
        return "it has no policy of available actions"
    if flaw := witness.flaw_in_laws(mdp):
        return flaw
    dropped = network.homes.dropped
    rows = witness.sparse_rows
    if (~dropped[pairs // mdp.n_actions] @ rows)[dropped].any():
        return "it leads to a state that was dropped"
    outside = witness.distance_from_structure(question)
    if not outside <= WITNESS_TOL:
        return f"it is outside the structure by {outside:.3g}"
    if not any(_gains_more(network, witness, route, outside) for route in _routes(network, witness, policy)):
        return "its policy does not gain more than the MDP's optimal one"
    return ""


def _chain(network: Network, witness: Witness, pairs: Ints) -> sparse.csr_array:
    """The laws of these pairs in ψ."""
    kernel = network.question.mdp.kernel
    places = np.full(kernel.shape[0], -1)
    places[witness.pairs] = np.arange(len(witness.pairs))
    changed = places[pairs] >= 0
    order = np.argsort(np.concatenate([np.flatnonzero(~changed), np.flatnonzero(changed)]))
    new_rows = witness.sparse_rows[places[pairs[changed]]]
    return sparse.vstack([kernel[pairs[~changed]], new_rows], format="csr")[order]


def _routes(network: Network, witness: Witness, policy: Ints) -> list[Ints]:
    """For each closed class of the policy in ψ, the pairs outside X that it plays, if it has one at each node."""
    mdp = network.question.mdp
    played = np.arange(mdp.n_states) * mdp.n_actions + policy
    classes = closed_classes(_chain(network, witness, played))
    counted = (classes >= 0) & ~network.homes.dropped & ~network.homes.kept.flat[played]
    routes = [played[counted & (classes == number)] for number in np.unique(classes[counted])]
    return [route for route in routes if len(np.unique(network.node[route // mdp.n_actions])) == len(route)]


def _gains_more(network: Network, witness: Witness, route: Ints, outside: float) -> bool:
    """The gain less g is the mean of lift − δ under the stationary law, to which the kept pairs add nothing."""
    question = network.question
    mdp = question.mdp
    heights = question.plan.heights
    laws = _chain(network, witness, route)
    pairs, changed, places = np.intersect1d(route, witness.pairs, return_indices=True)

    lifts = np.zeros(len(route))
    of_rows = mean_steps(witness.sparse_rows[places] - mdp.kernel[pairs], heights, pairs // mdp.n_actions)
    lifts[changed] = (witness.means[places] - mdp.rewards.flat[pairs]) + of_rows
    # Where K jumps, a ψ that gains only by leaving Φ would prove a wrong lower end.
    doubts = question.rounding.gap_errors[route]
    doubts[changed] += 10 * outside * (reward_units(mdp, witness.means[places]) + question.plan.span)
    return bool(_visits(network, route, laws) @ (lifts - question.gaps[route] - doubts) > 0)


def _visits(network: Network, route: Ints, laws: sparse.csr_array) -> Floats:
    """The stationary law of the route's pairs, up to a factor. Play that enters a home leaves by its one pair."""
    place_of_node = np.full(network.n_nodes, -1)
    place_of_node[network.node[route // network.question.mdp.n_actions]] = np.arange(len(route))
    tails = entry_rows(laws.indptr)
    heads = place_of_node[network.node[laws.indices]]
    leaves = heads != tails
    moves = sparse.csc_array((laws.data[leaves], (heads[leaves], tails[leaves])), shape=(len(route),) * 2)
    if len(route) == 1:
        return np.ones(1)
    balance = (sparse.diags_array(moves.sum(axis=0)) - moves).tocsc()
    try:
        factors = linalg.splu(balance[1:, 1:], "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
    except RuntimeError:
        return np.full(len(route), np.nan)
    return np.append(1, factors.solve(moves[1:, [0]].toarray().ravel()))
