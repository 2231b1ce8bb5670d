"""The members of a finite structure that are confusing."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints, entry_rows, ranks_within
from del_opt._support.cutoff import check_time
from del_opt.divergences.held_rows import mean_steps
from del_opt.divergences.witness import Witness
from del_opt.formulations.network import Network
from del_opt.model.mdp import MDP, precision_of_numbers
from del_opt.model.rewards import Gaussian
from del_opt.planning.planner import plan


class Changes(NamedTuple):
    """The pairs at which a member differs from φ, with its rows and means there."""

    pairs: Ints
    rows: sparse.csr_array
    means: Floats


def changes_in(member: MDP, mdp: MDP, kept: Bools) -> Changes | None:
    """None if it differs beyond rounding at a pair in the flat mask `kept`."""
    check_time()
    rounding = 16 * max(mdp.precision, member.precision)
    old_means = mdp.rewards.ravel()
    means = member.rewards.ravel()
    of_rewards = 16 * max(precision_of_numbers(mdp), precision_of_numbers(member))
    if not np.allclose(means[kept], old_means[kept], of_rewards, of_rewards * mdp.reward_scale):
        return None
    moved = np.zeros(len(kept), dtype=bool)
    moved[entry_rows((member.kernel != mdp.kernel).indptr)] = True
    doubtful = np.flatnonzero(moved & kept)
    if len(doubtful):
        old_rows = mdp.kernel[doubtful]
        if (abs(member.kernel[doubtful] - old_rows) > rounding * old_rows).nnz:
            return None
    pairs = np.flatnonzero((moved | (means != old_means)) & ~kept)
    return Changes(pairs, member.kernel[pairs], means[pairs])


def confusing_members(network: Network, members: list[MDP]) -> Iterator[Witness]:
    """Those that keep X, allow all that φ allows, lead to no dropped state, and have a gain above g (one region)."""
    mdp = network.question.mdp
    for member in members:
        changes = changes_in(member, mdp, network.flow.kept.ravel())
        if changes is None:
            continue
        rows = member.kernel[network.columns]
        if network.homes.dropped[rows.indices].any():
            continue
        divergences = Witness(0, *changes).information(network.question.mdp, network.columns)
        if not (np.isfinite(divergences).all() and divergences.any()):
            continue
        policy = _better_policy(network, rows, member.rewards.ravel()[network.columns])
        if policy is not None:
            lifted = network.columns[policy[divergences[policy].argmax()]]
            yield Witness(int(lifted), *changes, policy=network.actions_of(policy))


def _better_policy(network: Network, rows: sparse.csr_array, means: Floats) -> Ints | None:
    """A column for each node, with which these laws of the columns gain more than g; None if there is none.

    It is the optimal policy on the nodes when each column pays its lift less its gap.
    """
    question = network.question
    mdp = question.mdp
    pairs = network.columns
    of_rows = mean_steps(rows - mdp.kernel[pairs], question.plan.heights, pairs // mdp.n_actions)
    lifts = means - mdp.rewards.flat[pairs] + of_rows
    excesses = lifts - network.gaps - question.rounding.of_values[pairs] * (lifts != 0)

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
        reward_model=Gaussian(mdp.reward_scale),
    )
    solved = plan(on_nodes, tie_tol=0)
    if not solved.gain > 0:
        return None
    chosen = np.flatnonzero(actions == solved.policy[network.source])
    return chosen[np.argsort(network.source[chosen])]
