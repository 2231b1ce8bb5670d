"""Rewards or costs that are kept in a table of their own: by state, by pair or by transition."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from del_opt._support.arrays import Bools, Ints
from del_opt.errors import InputError
from del_opt.files import roles
from del_opt.files.cells import finite_numbers_in, positions_in
from del_opt.files.columns import Wanted, how_to_ignore, how_to_name
from del_opt.files.costs import require_clear_sign
from del_opt.files.cut_offs import require_whole
from del_opt.files.documents import bare_name
from del_opt.files.other_columns import Role, all_equal, require_no_other, sample_of, unread
from del_opt.files.sources import opened_table
from del_opt.files.tables import Table
from del_opt.model.labels import names_a_cost
from del_opt.model.validation import Label

_KEYS = ("state", "action", "next_state")
Keys = dict[str, tuple[list[Label], Ints]]
"""For each of `_KEYS`, the labels and each transition's position among them."""


@dataclass(frozen=True)
class RewardTable:
    source: Any
    of_transitions: Wanted
    """What the user has said of the columns of both tables."""
    criterion: list[Role]
    encoding: str | None

    @property
    def _wanted(self) -> Wanted:
        shared = self.of_transitions
        names = (*_KEYS, "reward", "cost")
        named = {ours: theirs for ours, theirs in shared.chosen.items() if ours in names and isinstance(theirs, str)}
        ignored = shared.ignored - {"reward"}  # that is said of the transitions' own column
        return Wanted(("state", "reward"), _KEYS[1:], named, ignored, leniently=True, advice=_advice)

    def looked_up(self, transitions: Table, keys: Keys, needed: Bools) -> tuple[np.ndarray, bool]:
        """The value of each transition, and whether they are costs. Those not `needed` may have none, and get 0."""
        wanted = self._wanted
        with opened_table(_as_long(self.source, wanted, keys["action"][0]), wanted, self.encoding) as table:
            self._require_all_read(table, transitions, keys)
            require_whole(table)
            values = finite_numbers_in(table, table.objective)
            require_clear_sign(table, wanted, values)
            found = _by_transition(table, values, keys, needed)
        self._require_one_objective(table, transitions)
        return found, table.objective == "cost"

    def _require_all_read(self, table: Table, transitions: Table, keys: Keys) -> None:
        # A column that the transitions have too is read there.
        read_there = set(map(bare_name, transitions.headings.values()))
        own = replace(table, others=tuple(each for each in table.others if bare_name(each.name) not in read_there))
        elsewhere = [roles.ends_in(own), roles.AVAILABLE, roles.UNAVAILABLE, roles.MODELS]
        moved = [replace(role, remedy="Move it to the table of transitions.") for role in elsewhere]
        require_no_other(own, self._wanted, [*moved, *self.criterion, *roles.objectives_under(self._wanted)])
        if "next_state" not in table.columns:
            probabilities = replace(
                roles.PROBABILITIES, meaning="hold the chance of each reward", remedy="List mean rewards instead."
            )
            require_no_other(table, self._wanted, [probabilities.accepting(all_equal(1))])

        for name in set(_KEYS) - table.columns.keys():
            texts = {label.casefold() for label in keys[name][0] if isinstance(label, str)}
            for column in table.others:
                if texts and set() < sample_of(column) <= texts:
                    raise unread(str(column.name), f"hold the {name} of each reward", f"If so, pass {{name:{name}}}.")

    def _require_one_objective(self, table: Table, transitions: Table) -> None:
        found = {bare_name(heading) for each in (table, transitions) for heading in each.headings.values()}
        for ours, theirs in self.of_transitions.chosen.items():
            if isinstance(theirs, str) and bare_name(theirs) not in found:
                raise InputError(f"columns says that {ours!r} is the column {theirs!r}, which neither table has")
        own = transitions.objective
        if own in transitions.columns and own != table.objective:
            heading = transitions.headings[own]
            raise InputError(
                f"the transitions have the column {heading!r}, and the other table has {table.objective}s. Put all "
                f"that a step is worth in one of them, or ignore the column with {how_to_ignore(heading)}"
            )


def _advice(missing: list[str]) -> str:
    name = missing[0]
    minimised = f" For a column to minimise, pass {how_to_name('cost', 'ITS_NAME')}." if name == "reward" else ""
    return (
        "A table of rewards needs a header, such as the first line state,action,reward, with a row for each reward "
        f"below it. If it has one, pass {how_to_name(name, 'ITS_NAME')}.{minimised} A matrix with a column for each "
        "action is taken as a DataFrame, such as pandas.read_csv(path, index_col=0)."
    )


def _by_transition(table: Table, rewards: np.ndarray, keys: Keys, needed: Bools) -> np.ndarray:
    labels = {name: known for name, (known, _) in keys.items()}
    positions = {name: of_transitions for name, (_, of_transitions) in keys.items()}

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
        says_what_it_is = names_a_cost(source.name) or source.name in wanted.chosen.values()
        return source.rename_axis(names).rename(source.name if says_what_it_is else "reward").reset_index()
    return source
