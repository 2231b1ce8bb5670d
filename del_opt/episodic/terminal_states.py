"""Checks that an MDP's terminal states mean what `Episodic` takes them to mean."""

import numpy as np

from del_opt._support.arrays import Bools, Ints
from del_opt.errors import InputError
from del_opt.model.mdp import MDP
from del_opt.planning.graphs import absorbing_states


def has_own_reward(mdp: MDP) -> Bools:
    """For each state, whether it has a reward of its own, which would be ambiguous at a terminal state.

    Textbooks pay such a reward once, for ever, or never. A state that can be left, and whose actions pay differently,
    has none: its rewards belong to steps that are never taken if it is terminal.
    """
    highest = mdp.rewards.max(axis=1, where=mdp.available, initial=-np.inf)
    lowest = mdp.rewards.min(axis=1, where=mdp.available, initial=np.inf)
    is_its_own = highest == lowest
    is_its_own[absorbing_states(mdp.kernel)] = True
    return is_its_own & mdp.rewards.any(axis=1)


def require_plain_ends(mdp: MDP, terminal: Ints) -> None:
    if mdp._is_restarted:
        raise InputError(
            "the ends of this MDP were turned into restarts, so play that reaches one would go on earning within the "
            "same episode. Give the horizon or the discount where the model is read, as in "
            "load(path, horizon=..., start=...) or from_gymnasium(env, horizon=...), or pass the MDP as it was before "
            "`restart`, with Episodic(..., terminal=...). If play is meant to go on, build a new MDP from its "
            "`transitions` and `rewards`."
        )
    paying = terminal[has_own_reward(mdp)[terminal]] if len(terminal) else terminal
    if len(paying):
        raise InputError(
            f"the terminal states {mdp.state_names(paying)} have rewards of their own, which would never be "
            "collected. Set them to 0; to pay one on arrival, first add it to the rewards of the moves that lead there."
        )
