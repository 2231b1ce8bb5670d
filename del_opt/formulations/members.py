"""The members of a finite structure that are confusing."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from del_opt._support.arrays import Floats, Ints, ranks_within
from del_opt.formulations.network import Network
from del_opt.formulations.witness import Witness
from del_opt.model.mdp import MDP
from del_opt.model.rewards import Gaussian
from del_opt.planning.planner import plan


def agreeing(mdp: MDP, member: MDP, pairs: Ints) -> tuple[Floats, Floats] | None:
    """The member's dense rows and flat means with φ's own at `pairs`; None if they differ there beyond rounding."""
    old_rows = mdp.kernel[pairs].toarray()
    old_means = mdp.rewards.ravel()[pairs]
    rows = member.dense_kernel()
    means = member.rewards.flatten()
    rounding = 16 * max(mdp.precision, member.precision)
    same_rows = np.allclose(rows[pairs], old_rows, rtol=rounding, atol=0)
    same_means = np.allclose(means[pairs], old_means, rounding, rounding * mdp.reward_scale)
    if not (same_rows and same_means):
        return None
    rows[pairs] = old_rows
    means[pairs] = old_means
    return rows, means


def confusing_members(network: Network, members: list[MDP]) -> Iterator[Witness]:
    """Those that keep X, allow all that φ allows, lead to no dropped state, and have a gain above g (one region)."""
    mdp = network.question.mdp
    old = (mdp.dense_kernel(), mdp.rewards.ravel())
    for member in members:
        arrays = agreeing(mdp, member, np.flatnonzero(network.flow.kept))
        if arrays is None or arrays[0][network.columns][:, network.homes.dropped].any():
            continue
        witness = Witness.between(0, old, *arrays)
        divergences = witness.information(network.question, network.columns)
        if not (np.isfinite(divergences).all() and divergences.any()):
            continue
        policy = _better_policy(network, *arrays)
        if policy is not None:
            lifted = network.columns[policy[divergences[policy].argmax()]]
            yield replace(witness, lifted=int(lifted), policy=network.actions_of(policy))


def _better_policy(network: Network, rows: Floats, means: Floats) -> Ints | None:
    """A column for each node, with which these laws gain more than g; None if there is none.

    It is the optimal policy on the nodes when each column pays its lift less its gap.
    """
    question = network.question
    mdp = question.mdp
    pairs = network.columns
    heights = question.plan.heights
    steps = heights - heights[pairs // mdp.n_actions, None]
    lifts = means[pairs] - mdp.rewards.flat[pairs] + ((rows[pairs] - mdp.kernel[pairs].toarray()) * steps).sum(axis=1)
    excesses = lifts - network.gaps - question.rounding.of_values[pairs] * (lifts != 0)

    actions = ranks_within(network.source)
    owners, next_states = np.nonzero(rows[pairs])
    on_nodes = MDP.from_outcomes(
        states=network.source[owners],
        actions=actions[owners],
        next_states=network.node[next_states],
        probabilities=rows[pairs[owners], next_states],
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
