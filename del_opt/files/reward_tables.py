"""Rewards that are kept in a table of their own: by state, by pair or by transition."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from del_opt._support.arrays import Bools, Ints
from del_opt.errors import InputError
from del_opt.files.cells import numbers_in, positions_in, require_finite
from del_opt.files.columns import Columns, Wanted
from del_opt.files.cut_offs import require_whole
from del_opt.files.sources import opened_table
from del_opt.model.validation import Label

_KEYS = ("state", "action", "next_state")
Keys = dict[str, tuple[list[Label], Ints]]
"""For each of `_KEYS`, the labels and each transition's position among them."""


def looked_up_rewards(source: Any, columns: Columns, keys: Keys, needed: Bools, encoding: str | None) -> np.ndarray:
    """The reward of each transition. Those that are not `needed` may have none, and get 0."""
    given = columns if isinstance(columns, Mapping) else {}
    named = {ours: theirs for ours, theirs in given.items() if ours in (*_KEYS, "reward") and isinstance(theirs, str)}
    wanted = Wanted(("state", "reward"), _KEYS[1:], named, leniently=True)
    labels = {name: known for name, (known, _) in keys.items()}
    positions = {name: of_transitions for name, (_, of_transitions) in keys.items()}

    with opened_table(_as_long(source, wanted, labels["action"]), wanted, encoding) as table:
        require_whole(table)
        (rewards,) = numbers_in(table, "reward")
        require_finite(table, "reward", rewards)

        # The keys that the table has are folded into one number, for its rows and for the transitions.
        names = [name for name in _KEYS if name in table.columns]
        shape = [len(labels[name]) for name in names]
        listed = np.ravel_multi_index([positions_in(table, name, labels[name], "the rewards") for name in names], shape)
        asked = np.ravel_multi_index([positions[name] for name in names], shape)

        distinct, firsts, numbers = np.unique(listed, return_index=True, return_inverse=True)
        clashes = rewards != rewards[firsts][numbers]
        if clashes.any():
            row = int(clashes.argmax())
            raise InputError(
                f"{table.place(row)} and {table.place(firsts[numbers[row]])} give the same {' and '.join(names)} "
                "different rewards; if another column tells them apart, name it with `columns`"
            )

        places = np.minimum(np.searchsorted(distinct, asked), len(distinct) - 1)
        lacking = needed & (distinct[places] != asked)
        if lacking.any():
            transition = lacking.argmax()
            which = ", ".join(f"{name} {labels[name][positions[name][transition]]!r}" for name in names)
            raise InputError(f"the table of rewards has no row for ({which}); list it, even if it pays 0")
        return np.where(needed, rewards[firsts][places], 0)


def _as_long(source: Any, wanted: Wanted, actions: list[Label]) -> Any:
    """A series, or a frame with a column for each action, as a frame with a row for each reward."""
    action_names = set(map(str, actions))
    if isinstance(source, pd.DataFrame) and action_names <= set(map(str, source.columns)):
        others = [name for name in source.columns if str(name) not in action_names]
        if len(others) <= 1 and replace(wanted, required=("reward",)).matches(others) == 0:
            wide = source.set_index(others) if others else source
            source = wide.rename_axis(index="state", columns="action").stack(future_stack=True).dropna()
    if isinstance(source, pd.Series):
        names = [own or ours for own, ours in zip(source.index.names, _KEYS, strict=False)]
        return source.rename_axis(names).rename("reward").reset_index()
    return source
