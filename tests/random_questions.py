"""Seeded MDPs in every structure, which can be posed again in another unit, shifted, or relabelled."""

import cvxpy as cp
import numpy as np
from scipy import sparse

import del_opt as do

STRUCTURES = [
    "unstructured",
    "known-rewards",
    "known-transitions",
    "known-support",
    "tied",
    "lipschitz",
    "linear-rewards",
    "linear-mixture",
    "unimodal",
    "candidates",
    "convex",
    "convex-with-helpers",
    "subclass",
]


class Budget(do.KnownTransitions):
    def __init__(self, total):
        self.total = total

    def region(self, mdp):
        on_rewards = np.concatenate([np.zeros(mdp.available.size * mdp.n_states), np.ones(mdp.available.size)])
        return do.Region.linear(sparse.csr_array([on_rewards]), do.Region.AT_MOST, self.total)


def question(name, seed, *, gaussian=False, unit=1.0, shift=0.0, relabel=False):
    """The MDP and its structure, with each reward r paid as unit · (r + shift)."""
    rng, n_states, n_actions = np.random.default_rng(seed), 3, 3
    kernels = rng.dirichlet(np.ones(n_states), (8, n_states, n_actions))
    features = np.dstack([rng.uniform(size=(n_states, n_actions, 4)), np.ones((n_states, n_actions))])
    rows, means = np.tensordot(rng.dirichlet(np.ones(8)), kernels, 1), features @ [*rng.dirichlet(np.ones(4)), 0]
    labels, states, actions = rng.integers(6, size=means.shape), np.arange(n_states), np.arange(n_actions)
    if name == "tied":
        rows, means = rows.reshape(-1, n_states)[labels], means.ravel()[labels]
    if name == "known-support":
        rows = rows * (np.roll(np.eye(n_states), -1, axis=1) == 0)[:, None]
        rows /= rows.sum(axis=2, keepdims=True)
    if name == "unimodal":
        means = np.sort(means, axis=1)[:, [0, 2, 1]]
    others = [np.where(rng.uniform(size=means.shape) < 0.25, 0.95, means) for _ in range(12)]
    if relabel:
        states, actions = np.roll(states, 1), actions[::-1]

    def moved(table):
        return table[np.ix_(states, actions)]

    def paying(means):
        model = do.Gaussian(0.5 * unit) if gaussian else do.Bernoulli(unit * shift, unit * (1 + shift))
        return do.MDP(moved(rows)[:, :, states], unit * (moved(means) + shift), reward_model=model)

    mdp = paying(means)
    paid = mdp.rewards.ravel()

    def lipschitz():
        least = do.least_lipschitz_constants(mdp, states, actions)
        constants = 1.1 * np.array(
            [least.L_transition, least.L_transition_action, least.L_reward, least.L_reward_action]
        )
        return do.Lipschitz(states, actions, *constants[:2], L_reward=constants[2], L_reward_action=constants[3])

    def with_helpers(P, R):
        level = cp.Variable()
        return [cp.abs(R - level) <= 0.6 * np.ptp(paid), cp.sum(R) <= paid.sum() + 0.1 * unit]

    makers = {
        "unstructured": do.Unstructured,
        "known-rewards": do.KnownRewards,
        "known-transitions": do.KnownTransitions,
        "known-support": do.KnownSupport,
        "tied": lambda: do.Tied(moved(labels)),
        "lipschitz": lipschitz,
        "linear-rewards": lambda: do.LinearRewards(moved(features)),
        "linear-mixture": lambda: do.LinearMixture(np.array([moved(each)[:, :, states] for each in kernels])),
        "unimodal": do.Unimodal,
        "candidates": lambda: do.Candidates([mdp, *map(paying, others)]),
        "convex": lambda: do.Convex(
            lambda P, R: [cp.sum_squares(R - paid) <= (0.15 * unit) ** 2, cp.min(R) >= paid.min() - unit]
        ),
        "convex-with-helpers": lambda: do.Convex(with_helpers),
        "subclass": lambda: Budget(paid.sum() + 0.05 * unit),
    }
    return mdp, makers[name]()
