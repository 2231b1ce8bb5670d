"""A `Support` from a table with one row for each move that may exist."""

from typing import Any

import numpy as np
from scipy import sparse

from del_opt.files.cells import flags_in, numbers_in, positions_in, require_finite
from del_opt.files.columns import Wanted
from del_opt.files.sources import opened_table
from del_opt.model.mdp import MDP
from del_opt.structures.support import Support

_WANTED = Wanted(("state", "action", "next_state"), ("allowed", "probability"))


def read_support(source: Any, mdp: MDP, encoding: str | None = None) -> Support:
    """The table names states and actions by the labels of `mdp`. A row with a false `allowed` is no move.

    With no such column, one with the probability 0 is none, so a model's own table is a support too.
    """
    with opened_table(source, _WANTED, encoding) as table:
        states = positions_in(table, "state", mdp.state_labels, "the support")
        actions = positions_in(table, "action", mdp.action_labels, "the support")
        next_states = positions_in(table, "next_state", mdp.state_labels, "the support")
        allowed = np.ones(len(states), dtype=bool)
        if "allowed" in table.columns:
            allowed = flags_in(table, "allowed")
        elif "probability" in table.columns:
            (chances,) = numbers_in(table, "probability")
            require_finite(table, "probability", chances)
            allowed = chances > 0
    return Support(sparse.coo_array((allowed, (states * mdp.n_actions + actions, next_states)), mdp.kernel.shape))
