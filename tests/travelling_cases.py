"""MDPs in which optimal play leaves some states behind, and structures to go with them."""

import json
from pathlib import Path

import numpy as np

import del_opt as do

FOLDER = Path(__file__).parent / "cases" / "communicating"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def case(name, reward_model=None):
    mdp = do.load(FOLDER / f"{name}.json")
    if reward_model is None:
        return mdp
    return do.MDP(dense(mdp), mdp.rewards, reward_model=reward_model)


def dense(mdp):
    return mdp.dense_kernel().reshape(*mdp.rewards.shape, -1)


def certain(next_states, rewards, reward_model=None):
    """The MDP in which each pair leads to the one state that is listed for it."""
    return do.MDP(np.eye(len(next_states))[np.array(next_states)], rewards, reward_model=reward_model)


def net_inflow(mdp, rates):
    """What enters each state less what leaves it, as a share of the largest rate."""
    rates = np.where(np.isinf(rates), 0, rates)
    return (np.einsum("xa,xay->y", rates, dense(mdp)) - rates.sum(axis=1)) / rates.max()
