"""Whether some potentials prove that rates give an information of 1 against every confusing MDP (Result 26).

Each column has a *limit*. Scale the stationary law of a confusing policy until no column's mass passes its limit, and
one column, the *root*, has just that. Under any potential, with the pieces P of Result 17 at the limits,

    Σ η KL ≥ min(1, −P(root) − Σ over the other nodes of the greatest of 0 and their columns' P).

So each column needs one potential under which that is 1.
"""

from collections.abc import Iterator

import numpy as np

from del_opt._support.arrays import Floats
from del_opt.constants.proofs.boxes import pieces_at
from del_opt.constants.proofs.forms import RootPotentials
from del_opt.constants.proofs.network import Network
from del_opt.divergences.k_inf import packed
from del_opt.model.validation import FLOAT64


def root_flaws(network: Network, rates: Floats, proof: RootPotentials, tol: float) -> Iterator[str]:
    laws = network.setting.laws
    limits, potentials = proof
    if laws.reward_form is None:
        yield f"limits on masses prove nothing about {laws.reward_model} rewards"
    elif np.shape(limits) != rates.shape or not ((limits > 0) & (limits < np.inf)).all():
        yield "the limits are not one positive number for each pair that is not kept"
    elif np.shape(potentials)[1:] != (network.n_nodes,) or not np.isfinite(potentials).all():
        yield "a potential is not one finite number for each node"
    elif not (rates[~network.rigid] > 0).all():
        yield "a proof by roots needs a positive rate on every pair that can change"
    elif not ((given := _bounds(network, rates, proof)) >= 1 - tol).all():
        root = network.setting.mdp.pair_name(network.columns[given.argmin()])
        yield f"with {root} as the root, the rates are shown to give {given.min():.9g} where 1 is needed"


def _bounds(network: Network, rates: Floats, proof: RootPotentials) -> Floats:
    """For each column as the root, the best that a potential gives."""
    laws = network.setting.laws
    assert laws.reward_form is not None
    in_numbers = packed(laws, laws.reward_form)
    masses = np.array([proof.limits], dtype=float)
    rates = np.where(network.rigid, np.inf, rates)
    best = np.full(len(rates), -np.inf)
    for potential in proof.potentials:
        gaps = network.least_gaps_under(potential)
        pieces = pieces_at(in_numbers, network.bias_under(potential), network.columns, masses, rates, gaps)
        by_node = np.zeros(network.n_nodes)
        np.maximum.at(by_node, network.source, pieces)
        others = by_node.sum() * (1 + network.n_nodes * FLOAT64) - by_node[network.source]
        best = np.fmax(best, -pieces - others)
    return best
