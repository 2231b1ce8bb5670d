"""Walks on a line whose rewards are coupled, and a brute force for them with known moves."""

from itertools import product

import cvxpy as cp
import numpy as np

import del_opt as do

HILLS = np.array([0.75, 0.55, 0.47, 0.57])
FEATURES = np.column_stack([np.repeat(HILLS, 2) - [0, 0.02] * 4, np.arange(8) // 2, (np.arange(8) // 2) ** 2])


def hills(model, slip=0.1):
    """The actions go left and right. A slip stays in place."""
    places = np.arange(len(HILLS))
    targets = np.column_stack([places - 1, places + 1]).clip(0, len(HILLS) - 1)
    moves = (1 - slip) * np.eye(len(HILLS))[targets] + slip * np.eye(len(HILLS))[:, None]
    return do.MDP(moves, np.column_stack([HILLS, HILLS - 0.02]), reward_model=model)


def smooth(R):
    return [cp.abs(R[2:] - R[:-2]) <= 0.25, cp.abs(R[1::2] - R[::2]) <= 0.03]


def convex(constraints):
    return do.Convex(lambda P, R: constraints(R)), constraints


STRUCTURES = {
    "lipschitz": (
        do.Lipschitz(range(4), range(2), L=1e3, L_reward=0.25, L_reward_action=0.03),
        smooth,
    ),
    "absolute values": convex(smooth),
    "energy": convex(lambda R: [cp.norm(cp.hstack([R[2:] - R[:-2], 5 * (R[1::2] - R[::2])])) <= 0.45]),
    "variation": convex(lambda R: [cp.norm1(R[2:] - R[:-2]) <= 0.9, R[1::2] == R[::2] - 0.02]),
    "linear": (do.LinearRewards(FEATURES), lambda R: [FEATURES @ cp.Variable(3) == R]),
}
"""Each with the same constraints on the flat rewards."""


def stationary_flows(mdp):
    """On the pairs, for each closed class of each deterministic policy."""
    states = np.arange(mdp.n_states)
    found = []
    for policy in product(range(mdp.n_actions), repeat=mdp.n_states):
        pairs = states * mdp.n_actions + policy
        lazy = (mdp.dense_kernel()[pairs] + np.eye(mdp.n_states)) / 2
        found += list(np.linalg.matrix_power(lazy, 4096) @ np.eye(mdp.available.size)[pairs])
    return np.array(found)[np.unique(np.round(found, 9), axis=0, return_index=True)[1]]


def least_information(mdp, constraints, rates):
    """Over all rewards that meet the constraints, keep that of the best pair, and let another policy gain as much."""
    means = mdp.rewards.ravel()
    R = cp.Variable(len(means))
    flow = cp.Parameter(len(means))
    if isinstance(mdp.reward_model, do.Gaussian):
        divergences = cp.square(R - means) / (2 * mdp.reward_model.sigma**2)
    else:
        divergences = cp.rel_entr(means, R) + cp.rel_entr(1 - means, 1 - R)
    problem = cp.Problem(
        cp.Minimize(rates.ravel()[1:] @ divergences[1:]), [*constraints(R), R[0] == means[0], flow @ R >= means[0]]
    )
    values = []
    for each in stationary_flows(mdp):
        if each[0] < 0.999:
            flow.value = each
            values.append(problem.solve(solver="CLARABEL"))
    return min(values)
