"""The inputs behind the files in files/, built with the interface of commit b187e49 only."""

import numpy as np

import del_opt as do
from tests.released.studies import CHAIN, PAY

HOUSE = [[[1, 0, 0], [0, 1, 0]], [[1, 0, 0], [0, 0, 1]], [[1, 0, 0], [0, 0, 1]]], [[0.6, 0.3], [0.3, 0.2], [0.4, 0.5]]
SIDE_ROOM = [[[0.5, 0.5, 0], [0, 0, 1]], [[0.6, 0.4, 0], [0.1, 0.9, 0]], [[1, 0, 0], [0, 0, 1]]]
SIDE_PAY = np.array([[0.6, 0.2], [0.7, 0.4], [0.1, 0.3]])
POINTS = {"mean": [0.1, 0.4, 0.7], "horizon": [2, 3]}


def models():
    river = do.generators.river_swim(3)
    outcomes = [0, 0, 0, 0], [0, 0, 1, 1], [0, 0, 0, 0], [0.5, 0.5, 0.25, 0.75], [0, 1, 1, 0]
    seen = {"observations": ["low", "high", "high", "low"], "reward_model": do.Joint()}
    ending = do.MDP([[[0.5, 0.5], [0.9, 0.1]], [[0, 1], [0, 1]]], [[0.6, 0.3], [0, 0]], state_labels=["on", "over"])
    return {
        "horizon": do.Episodic(river, horizon=4, start={0: 0.5, 1: 0.5}, stationary=True),
        "discount": do.Episodic(ending, discount=0.8, start="on", terminal="over"),
        "poisson": do.MDP(CHAIN, 5 * PAY, reward_model=do.Poisson()),
        "observed": do.MDP.from_outcomes(*outcomes, n_states=1, n_actions=2, **seen),
        "rescaled": do.MDP(CHAIN * [[[1], [1]], [[1 - 1e-7], [1]]], PAY),
        "formula": do.MDP(CHAIN, PAY, state_labels=["-a", "'=b"], action_labels=["=1+1", "@c"]),
    }


def structures():
    """For the model "horizon"."""
    return {"support": do.Support(np.abs(np.arange(3)[:, None, None] - np.arange(3)) <= np.ones((3, 2, 1)))}


def side_pay(theta):
    return SIDE_ROOM, SIDE_PAY + np.array([[0, 0], [0, 0], [0, 1]]) * theta[0]


def second_arm(theta):
    return [[[1.0], [1.0]]], [[0.6, theta[0]]]


def questions():
    """The arguments of `regret_constant` for each certificate. Every form of proof is among them."""
    side_room = do.MDP(SIDE_ROOM, SIDE_PAY)
    richer = do.MDP(*side_pay([0.6]))
    river = do.generators.river_swim(3)
    never = do.MDP([[[1, 0], [1, 0]], [[1, 0], [1, 0]]], [[0.5, 0.3], [5, 5]], reward_model=do.Gaussian(0.5))
    return {
        "boxes": {"mdp": side_room},
        "potential": {"mdp": side_room, "method": "envelope"},
        "coupled": {"mdp": side_room, "structure": do.Lipschitz([0, 1, 2], [0, 1], L=2)},
        "cycles": {"mdp": do.MDP(*HOUSE), "structure": do.KnownTransitions()},
        "members": {"mdp": side_room, "structure": do.Candidates([side_room, richer])},
        "theta": {"mdp": do.MDP(*second_arm([0.3])), "structure": do.Parametric(second_arm, [0.3], (0, 1))},
        "theta-travel": {"mdp": side_room, "structure": do.Parametric(side_pay, [0.0])},
        "shares": {"mdp": do.Episodic(river, horizon=3, start=0, stationary=True)},
        "start-law": {"mdp": do.Episodic(do.MDP(CHAIN, PAY), horizon=2, start=[0.3, 0.7])},
        "discount": {"mdp": models()["discount"]},
        "observed": {"mdp": models()["observed"]},
        "rescaled": {"mdp": models()["rescaled"]},
        "sparse": {"mdp": do.generators.random_mdp(330, 2, successors=3, seed=1), "method": "partial"},
        "dropped": {"mdp": never},
        "dropped-partial": {"mdp": never, "method": "partial"},
    }


def swept(mean, horizon):
    return do.Episodic(do.MDP(CHAIN, [[0.2, mean], [0.4, 0.8]]), horizon=horizon, start=0)


def agents():
    """For each saved agent, what it played and its oracle."""
    mdp = do.MDP(CHAIN, PAY)
    episodes = do.Episodic(mdp, horizon=2, start=[0.3, 0.7])
    arms = do.MDP(*second_arm([0.3]))
    return {
        "plain": (mdp, None),
        "lipschitz": (mdp, do.Oracle(do.Lipschitz([0, 1], [0, 1], L=1.5), "envelope")),
        "parametric": (arms, do.Oracle(do.Parametric(second_arm, [0.3], (0, 1)))),
        "mixture": (mdp, do.Oracle(do.LinearMixture([CHAIN, CHAIN[::-1]]))),
        "episodes": (episodes, do.Oracle(known=episodes)),
    }
