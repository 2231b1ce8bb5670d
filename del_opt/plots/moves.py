"""How much moves from each state to each other: under a result's rates, and on a witness's route."""

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats
from del_opt.constants.result import RegretConstant
from del_opt.divergences.witness import Witness
from del_opt.episodic.problem import Episodic
from del_opt.model.mdp import MDP
from del_opt.planning.graphs import closed_classes


def moves_of(mdp: MDP, plays: Floats) -> sparse.csr_array:
    """Σ_a plays(x, a) p(y|x, a), as (S, S)."""
    pairs = np.arange(plays.size)
    by_state = sparse.csr_array((plays.ravel(), (pairs // mdp.n_actions, pairs)), shape=(mdp.n_states, plays.size))
    return by_state @ mdp.kernel


def shown_moves(problem: MDP | Episodic, moves: sparse.csr_array, by_stage: bool) -> Floats:
    """The moves within episodes, with no restarts: between the states of the loop, or else of the base MDP."""
    if not isinstance(problem, Episodic):
        return moves.toarray()
    entries = moves.tocoo()
    owners = np.arange(moves.shape[0]) if by_stage else problem.base_states
    sources = owners[entries.row]
    targets = owners[entries.col]
    is_own = problem.base_states >= 0
    within = is_own[entries.row] & is_own[entries.col] & (problem.stages[entries.col] != 0)
    size = moves.shape[0] if by_stage else problem.mdp.n_states
    return sparse.coo_array((entries.data[within], (sources[within], targets[within])), (size, size)).toarray()


def route_shares(result: RegretConstant, witness: Witness) -> Floats:
    """Each pair's share of the steps in ψ, as (S, A), in the class where the witness's policy gains the most."""
    confusing = witness.to_mdp(result.mdp)
    choices = _choices(result, witness)
    chain = moves_of(confusing, choices)
    classes = closed_classes(sparse.csr_array(chain > 0))

    routes = []
    for number in range(classes.max() + 1):
        states = np.flatnonzero(classes == number)
        shares = np.zeros(choices.shape)
        shares[states] = _stationary(chain[np.ix_(states, states)].toarray())[:, None] * choices[states]
        routes.append(shares)
    # Staying at home gains g too, and ψ may pass that by no more than rounding.
    changed = [shares for shares in routes if shares.flat[witness.pairs].any()]
    return max(changed or routes, key=lambda shares: (shares * confusing.rewards).sum())


def _choices(result: RegretConstant, witness: Witness) -> Floats:
    """The policy's probabilities, as (S, A)."""
    actions = np.eye(result.mdp.n_actions)
    if witness.policy is not None:
        return actions[witness.policy]
    # With ties, it may take all the optimal actions to come back to the lifted pair.
    optimal = result.plan.optimal
    choices = optimal / optimal.sum(axis=1, keepdims=True)
    state, action = divmod(witness.lifted, result.mdp.n_actions)
    choices[state] = actions[action]
    return choices


def _stationary(chain: Floats) -> Floats:
    """Of an irreducible chain. States are eliminated with no subtraction, so that tiny shares keep their digits."""
    reduced = chain.copy()
    for last in range(len(chain) - 1, 0, -1):
        reduced[:last, last] /= reduced[last, :last].sum()
        reduced[:last, :last] += np.outer(reduced[:last, last], reduced[last, :last])
    law = np.ones(len(chain))
    for state in range(1, len(chain)):
        law[state] = law[:state] @ reduced[:state, state]
    return law / law.sum()
