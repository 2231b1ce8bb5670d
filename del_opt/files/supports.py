"""A `Support` from a table with one row for each move that may exist."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools
from del_opt.errors import InputError
from del_opt.files import roles
from del_opt.files.cells import finite_numbers_in, flags_in, positions_in
from del_opt.files.columns import Wanted
from del_opt.files.other_columns import require_no_other
from del_opt.files.sources import opened_table
from del_opt.files.tables import Table
from del_opt.model.mdp import MDP
from del_opt.model.validation import NEGATIVE_ZERO
from del_opt.structures.support import Support

_WANTED = Wanted(
    ("state", "action", "next_state"),
    ("allowed", "probability"),
    takes_columns=False,
    advice=lambda _missing: "A support needs a header with those names.",
)
_RULING_OUT = [roles.AVAILABLE, roles.UNAVAILABLE, roles.COUNTS.accepting(lambda counts: bool((counts > 0).all()))]
_REMEDY = "A column `allowed` of true and false says which moves may exist."


def read_support(source: Any, mdp: MDP, encoding: str | None = None) -> Support:
    """The table names states and actions by the labels of `mdp`. A row with a false `allowed` is no move.

    With no such column, one with the probability 0 is none, so a model's own table is a support too.
    """
    with opened_table(source, _WANTED, encoding) as table:
        states = positions_in(table, "state", mdp.state_labels, "the support")
        actions = positions_in(table, "action", mdp.action_labels, "the support")
        next_states = positions_in(table, "next_state", mdp.state_labels, "the support")
        allowed = _allowed(table)
        pairs = states * mdp.n_actions + actions
        moves = pairs * mdp.n_states + next_states
        clashes = ~allowed & np.isin(moves, moves[allowed])
        if "allowed" in table.columns and clashes.any():
            raise InputError(f"{table.named(clashes)}: another row allows the same move; keep one of them")
    return Support(sparse.coo_array((allowed, (pairs, next_states)), mdp.kernel.shape))


def _allowed(table: Table) -> Bools:
    require_no_other(table, _WANTED, [replace(role, remedy=_REMEDY) for role in _RULING_OUT])
    if "allowed" in table.columns or "probability" not in table.columns:
        return flags_in(table, "allowed", unmarked=True)
    probabilities = finite_numbers_in(table, "probability")
    if (probabilities < NEGATIVE_ZERO).any():
        raise InputError(f"{table.named(probabilities < NEGATIVE_ZERO)}: the probability must not be negative")
    return probabilities > 0
