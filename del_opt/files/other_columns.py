"""Columns that a reader does not use. One whose name or cells say that it could change the answer is refused."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from del_opt._support.arrays import Floats
from del_opt.errors import InputError
from del_opt.files.cells import FLAGS, texts_of, values_of
from del_opt.files.columns import Wanted, how_to_ignore, how_to_name
from del_opt.files.documents import bare_name
from del_opt.files.tables import Table
from del_opt.model.labels import words_of

_SAMPLE = 1000  # cells, which is enough to show what a column holds
_SETTING = re.compile(
    r"(?<![a-z])(?:discount(?:.?(?:factor|rate))?|gamma|γ|(horizon))[^\w.\n]{1,5}(?:of |is )?(\d*[.,]?\d+)",
    re.IGNORECASE,
)
_MINIMISING = re.compile(r"\b(values|sense|objective)\s*[:=,;]\s*(costs?|min|minimi[sz]\w*)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Role:
    """What a column may be, and the signs of that. Names and words are parted by spaces."""

    name: str
    """`columns={name: None}` switches off every column in this role."""
    meaning: str
    remedy: str
    names: str = ""
    """Whole headings, which tell whatever the cells are."""
    words: str = ""
    """Words of a heading, which tell if the cells are numbers or flags."""
    flag_words: str = ""
    """Words that tell only if the cells are flags."""
    unless: str = ""
    """Words that clear a heading."""
    cells: str = ""
    """Cells that tell, whatever the heading is."""
    is_harmless: Callable[[Floats], bool] = field(default=lambda _values: False)
    """Whether these values, with NaN for empty cells, leave the answer as it is."""

    def accepting(self, is_harmless: Callable[[Floats], bool]) -> "Role":
        return replace(self, is_harmless=lambda values: self.is_harmless(values) or is_harmless(values))

    def fits(self, heading: str, sample: set[str]) -> bool:
        words = set(words_of(heading))
        if not words.isdisjoint(self.unless.split()):
            return False
        are_flags = are_all_flags(sample)
        are_numbers = any(map(str.isdigit, "".join(sample))) or not sample.isdisjoint(FLAGS)
        return (
            bare_name(heading) in self.names.split()
            or (are_numbers and not words.isdisjoint(self.words.split()))
            or (are_flags and not words.isdisjoint(self.flag_words.split()))
            or not sample.isdisjoint(self.cells.split())
        )


def all_equal(value: float | None) -> Callable[[Floats], bool]:
    return lambda values: bool((values[~np.isnan(values)] == value).all())


def are_constant(values: Floats) -> bool:
    return len(np.unique(values[~np.isnan(values)])) <= 1


def sample_of(column: pd.Series) -> set[str]:
    """The distinct cells near the top, in lower case. A column that is empty there is looked at in full."""
    for part in (column.iloc[:_SAMPLE], column):
        cells = {cell.strip().casefold() for cell in set(texts_of(part))} - {""}
        if cells:
            break
    return cells


def are_all_flags(sample: set[str]) -> bool:
    return all(cell.removesuffix(".0") in FLAGS for cell in sample)


def require_no_other(table: Table, wanted: Wanted, roles: Iterable[Role]) -> None:
    """Refuse a column that fits one of these roles, unless it changes nothing or repeats a column that is read.

    The roles "discount", "horizon" and "sense" are looked for in the table's remarks too.
    """
    active = [role for role in roles if not wanted.switches_off(role.name)]
    for column in table.others:
        heading = str(column.name)
        sample = sample_of(column)
        for role in active:
            if role.fits(heading, sample) and not _changes_nothing(column, role, table):
                raise unread(heading, role.meaning, role.remedy, can_be_ignored=wanted.takes_columns)
    _require_no_stated_criterion(table, {role.name: role for role in active})


def unread(heading: str, meaning: str, remedy: str, *, can_be_ignored: bool = True) -> InputError:
    """`remedy` may hold {name:OURS}, which becomes the option that gives the column that name."""
    spelt_out = re.sub(r"\{name:(\w+)\}", lambda found: how_to_name(found[1], heading), remedy)
    way_out = f"To ignore it, pass {how_to_ignore(heading)}." if can_be_ignored else "Otherwise delete the column."
    return InputError(f"the column {heading!r} may {meaning}, and would not be read. {spelt_out} {way_out}")


def _changes_nothing(column: pd.Series, role: Role, table: Table) -> bool:
    values = values_of(texts_of(column))
    if np.isnan(values).all() or role.is_harmless(values):
        return True
    return role.name in table.columns and np.array_equal(values, values_of(table.columns[role.name]))


def _require_no_stated_criterion(table: Table, roles: dict[str, Role]) -> None:
    """Refuse a discount, a horizon or a sense in a title, a comment or another sheet, unless it is harmless."""
    for place, text in table.remarks:
        if "sense" in roles and "reward" in table.columns and _MINIMISING.search(text):
            raise InputError(
                f"{place} says to minimise, but the column {table.headings['reward']!r} would be maximised. Pass "
                f"{how_to_name('cost', table.headings['reward'])}, or else {how_to_ignore('sense')}."
            )
        for found in _SETTING.finditer(text):
            role = roles.get("horizon" if found[1] else "discount")
            value = float(found[2].replace(",", "."))
            if role and not role.is_harmless(np.array([value])):
                raise InputError(
                    f"{place} states the {role.name} {value:g}, which would not be read. {role.remedy} To ignore it, "
                    f"pass {how_to_ignore(role.name)}."
                )
