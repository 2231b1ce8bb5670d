"""How far one mean reward can move before the optimal policy changes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from del_opt._support.arrays import Bools, Floats, read_only
from del_opt._support.size_limits import require_within
from del_opt.errors import InputError
from del_opt.model.mdp import MDP
from del_opt.planning.planner import plan
from del_opt.sensitivity.partials import optimal_play

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class RewardMargins:
    """How far each mean reward can move alone. The reward range is ignored.

    Attributes:
        down, up: as (S, A); inf if no move that way changes the policy, and 0 at a tie.
        mdp: the MDP that they are about.
    """

    down: Floats
    up: Floats
    mdp: MDP

    def to_frame(self) -> "pd.DataFrame":
        """One row for each available pair: state, action, reward, down and up."""
        import pandas as pd

        pairs = np.flatnonzero(self.mdp.available)
        columns = {"reward": self.mdp.rewards, "down": self.down, "up": self.up}
        labels = pd.DataFrame(list(map(self.mdp.pair_labels, pairs)), columns=["state", "action"])
        return labels.assign(**{name: table.ravel()[pairs] for name, table in columns.items()})


def reward_margins(mdp: MDP, *, tie_tol: float | None = None) -> RewardMargins:
    """How far each pair's reward alone can fall or rise before the set of optimal actions changes.

    Returns `RewardMargins`. The gaps are linear in the rewards until then, so the margins are exact.

    >>> margins = reward_margins(MDP([[[1.0], [1.0]]], [[0.75, 0.5]]))
    >>> margins.down, margins.up
    (array([[0.25,  inf]]), array([[ inf, 0.25]]))
    """
    solved = plan(mdp, tie_tol=tie_tol)
    if not solved.recurrent.any():
        raise InputError("separate classes of states are equally good, so there is no single optimal policy to keep")
    require_within("dense_entries", solved.gaps.size * mdp.n_states, "A suboptimal pair's margin is its gap in `plan`.")
    system = np.eye(mdp.n_states) - (optimal_play(solved) @ mdp.kernel).toarray()
    system[:, 0] = 1
    # Column x: how g (in row 0) and h (with h(0) = 0) answer the reward of the optimal action at x.
    responses = np.linalg.inv(system)
    of_gain = responses[0].copy()
    responses[0] = 0
    single = solved.optimal.sum(axis=1) == 1
    others = np.flatnonzero(solved.suboptimal | (solved.optimal & ~single[:, None]))
    slopes = of_gain + responses[others // mdp.n_actions] - mdp.kernel[others] @ responses
    slopes[np.abs(slopes) <= 1e-12 * max(1.0, np.abs(responses).max())] = 0
    gaps = solved.gaps.ravel()[others, None]

    def margins(closing: Bools, of_suboptimal: Floats | float) -> Floats:
        """One way's margins, given which gaps shrink that way. A tie is broken by a move either way."""
        ends = closing | ((gaps == 0) & (slopes != 0))
        reaches = np.divide(gaps, np.abs(slopes), out=np.full(slopes.shape, np.inf), where=ends)
        of_optimal = np.where(single, reaches.min(axis=0, initial=np.inf), 0)
        return read_only(np.where(solved.optimal, of_optimal[:, None], of_suboptimal))

    return RewardMargins(down=margins(slopes > 0, np.inf), up=margins(slopes < 0, solved.gaps), mdp=mdp)
