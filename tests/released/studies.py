"""The inputs behind the files in files/, built with the released interface only."""

import cvxpy as cp
import numpy as np
from scipy import sparse

import del_opt as do

CHAIN = np.array([[[0.9, 0.1], [0.2, 0.8]], [[0.5, 0.5], [0.1, 0.9]]])
PAY = np.array([[0.2, 0.1], [0.4, 0.7]])
ARMS = [0.4, 0.5, 0.6]


def models():
    labels = {"state_labels": ["pauvre", "aisé"], "action_labels": ["rest", "=work, hard"]}
    outcomes = [0, 0, 0, 0, 1], [0, 1, 1, 1, 0], [0, 0, 1, 1, 0], [1, 0.5, 0.25, 0.25, 1], [3, 1, 4, 2, 0]
    return {
        "labelled": do.MDP(CHAIN, PAY, **labels),
        "sparse": do.generators.random_mdp(5, 2, successors=2, seed=1),
        "single": do.MDP(CHAIN.astype(np.float32), PAY.astype(np.float32)),
        "gaussian": do.MDP(CHAIN, 10 * PAY - 3, reward_model=do.Gaussian(0.5), available=[[1, 1], [0, 1]]),
        "joint": do.MDP.from_outcomes(*outcomes, n_states=2, n_actions=2, reward_model=do.Joint(0, 5)),
        "noted": do.make_ergodic(do.generators.river_swim(3)),
    }


def structures():
    """One of each type that a file can hold, for the model "labelled"."""
    other = np.array([[[0.6, 0.4], [0.2, 0.8]], [[0.5, 0.5], [0.1, 0.9]]])
    lipschitz = do.Lipschitz([0, 1], [0, 1], L=0.9, L_action=1.5, L_reward=0.7)
    return {
        "unstructured": do.Unstructured(),
        "known-rewards": do.KnownRewards(),
        "known-transitions": do.KnownTransitions(),
        "known-support": do.KnownSupport(),
        "lipschitz": lipschitz,
        "tied": do.Tied([[0, 1], [2, 3]]),
        "linear-rewards": do.LinearRewards(np.dstack([PAY, [[1, 0], [1, 0]]])),
        "linear-mixture": do.LinearMixture([CHAIN, other]),
        "unimodal": do.Unimodal(),
        "candidates": do.Candidates([do.MDP(CHAIN, PAY), do.MDP(other, [[0.9, 0.1], [0.4, 0.7]])]),
        "intersection": lipschitz & do.KnownTransitions(),
    }


def budget():
    return do.Convex(lambda P, R: [cp.sum(cp.sqrt(1 - R)) >= 2.05])


def questions():
    """The arguments of `regret_constant` for each certificate."""
    plain = do.MDP(CHAIN, PAY)
    noisy = plain.replace(reward_model=do.Gaussian(0.5))
    tie = np.array([0.7, 0.7 + 6e-8, 0.3], dtype=np.float32)
    leaves = sparse.csr_array([[1, 0], [0.5, 0.5], [1, 0], [0.5, 0.5]])
    return {name: {"mdp": plain, "structure": structure} for name, structure in structures().items()} | {
        "gaussian": {"mdp": noisy},
        "gaussian-lipschitz": {"mdp": noisy, "structure": structures()["lipschitz"]},
        "envelope": {"mdp": plain, "structure": structures()["lipschitz"], "method": "envelope"},
        "pinsker": {"mdp": plain, "structure": structures()["lipschitz"], "method": "pinsker"},
        "convex": {"mdp": do.generators.bandit(ARMS), "structure": budget()},
        "partial": {"mdp": do.MDP(leaves, [[0.6, 0.3], [0.5, 0.2]])},
        "single-tie": {"mdp": do.generators.bandit(tie)},
        "own-tie-tol": {"mdp": do.generators.bandit([0.9, 0.899, 0.5]), "tie_tol": 0.01},
        "own-precision": {"mdp": do.generators.bandit([0.9, 0.899, 0.5]).replace(precision=1e-3)},
    }


def swept(mean, model):
    outcomes = [0, 0, 0, 1, 1], [0, 1, 1, 0, 1], [0, 0, 1, 0, 1], [1, 0.3, 0.7, 1, 1], [0.5, mean, 0.25, 0.1, 0.3]
    mdp = do.MDP.from_outcomes(*outcomes, n_states=2, n_actions=2, reward_model=model)
    return mdp, {
        "none": do.Unstructured(),
        "smooth": do.Lipschitz([0, 1], [0, 1], L=2.5) & do.KnownSupport(),
        "own": do.Convex(lambda P, R: [cp.sum(cp.sqrt(1 - R)) >= 2, cp.sum_squares(R) <= 3]),
    }


POINTS = {"mean": [0.1, 0.4, 0.7], "model": [do.Bernoulli(), do.Gaussian(0.5)]}


def oracles():
    return {"plain": None, "lipschitz": do.Oracle(structures()["lipschitz"], "envelope")}
