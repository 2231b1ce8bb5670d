"""What the cells of a table mean: numbers in either decimal convention, and labels."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from reprlib import repr as brief

import numpy as np
import pandas as pd

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt.errors import InputError
from del_opt.files.columns import how_to_ignore
from del_opt.files.tables import Table
from del_opt.model.labels import spelling
from del_opt.model.validation import Label

_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0)?")
FLAGS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(("false", "f", "no", "n", "0"), False)
NOT_CALCULATED = "#NOT CALCULATED"
"""What a workbook's formula reads as, if no spreadsheet has given it a value."""
_MAYBE_THOUSANDS = re.compile(r"\s*[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}\s*")


def texts_of(column: pd.Series) -> np.ndarray:
    """A DataFrame's column as text, which is empty where a value is missing."""
    if column.dtype.kind not in "biuf":
        return np.where(column.isna(), "", np.array([str(cell) for cell in column.tolist()], dtype=object))
    codes, values = pd.factorize(column)
    texts = (str(int(value) if value % 1 == 0 else value) for value in values.tolist())
    return np.array([*texts, ""], dtype=object)[codes]  # a missing value has the code −1


def values_of(cells: np.ndarray) -> Floats:
    """Numbers and flags as numbers, and empty cells as NaN. Each other text gets a negative number of its own."""
    if cells.dtype != object:
        return cells
    codes, texts = pd.factorize(cells)

    def value(code: int, text: str) -> float:
        with suppress(ValueError, ZeroDivisionError):
            return FLAGS[text] if text in FLAGS else number_from(text)
        return -1.0 - code

    return np.array([value(code, text.strip().casefold()) for code, text in enumerate(texts)], dtype=float)[codes]


def numbers_in(table: Table, *names: str) -> list[Floats]:
    """The named columns as numbers, with NaN for empty cells. Those of text share one decimal mark."""
    texts = {name: "".join(table.columns[name]) for name in names if table.columns[name].dtype == object}
    _check_decimal_mark(table, texts)
    return [_numbers(table, name, texts[name]) if name in texts else table.columns[name] for name in names]


def finite_numbers_in(table: Table, name: str) -> Floats:
    (values,) = numbers_in(table, name)
    require_finite(table, name, values)
    return values


def flags_in(table: Table, name: str, *, unmarked: bool = False) -> Bools:
    """A column of true and false. A column that the table lacks is `unmarked` in every row.

    If that is false, so are empty cells, but only in a column that never spells false out.
    """
    if name not in table.columns:
        return np.full(len(table.places), unmarked)
    codes, cells = pd.factorize(table.columns[name])
    spellings = [re.sub(r"[.,]0+$", "", cell.strip().casefold()) for cell in cells]
    flags = [FLAGS.get(spelt) for spelt in spellings]
    if not unmarked and False not in flags:
        flags = [flag if spelt else False for flag, spelt in zip(flags, spellings, strict=True)]
    if None in flags:
        faulty = flags.index(None)
        heading = table.headings[name]
        fault = f"{brief(cells[faulty])} is" if spellings[faulty] else "is empty, and so is"
        raise InputError(
            f"{table.named(codes == faulty)}: the {heading} {fault} not true or false; "
            f"mend it, or ignore the column with {how_to_ignore(heading)}"
        )
    return np.array(flags, dtype=bool)[codes]


def setting(table: Table, name: str) -> str | None:
    """The one value in a column of settings, whose other cells may be empty."""
    cells = table.columns[name].tolist() if name in table.columns else []
    values = sorted({cell.strip() for cell in set(cells)} - {""})
    if len(values) > 1:
        raise InputError(f"the column {name!r} must hold one value, but has {brief(values[0])} and {brief(values[1])}")
    return values[0] if values else None


def numeric_setting(table: Table, name: str) -> float | None:
    text = setting(table, name)
    try:
        return None if text is None else number_from(text)
    except (ValueError, ZeroDivisionError):
        raise InputError(f"the column {name!r} must hold a number, not {brief(text)}") from None


def _check_decimal_mark(table: Table, texts: dict[str, str]) -> None:
    def first(mark: str, *, telling: bool = False) -> str | None:
        """The first cell with this mark, and its place. In a `telling` one it cannot separate thousands."""
        for name, text in texts.items():
            if mark not in text:
                continue
            for row, cell in enumerate(table.columns[name]):
                if mark in cell and not (telling and _MAYBE_THOUSANDS.fullmatch(cell)):
                    _number_at(table, name, row)  # a cell that is no number has a better message
                    return f"{brief(cell)} ({table.place(row)})"
        return None

    point = first(".")
    comma = first(",")
    if point and comma:
        raise InputError(f"the numbers mix points and commas, as in {point} and {comma}; use one decimal mark only")

    # Between semicolons the usual decimal mark is a comma, and elsewhere a point.
    unusual = "." if table.delimiter == ";" else ","
    example = point if unusual == "." else comma
    if example and not first(unusual, telling=True):
        raise InputError(
            f"{example} may have a decimal mark or a thousands separator, and no other number tells which; "
            "remove the separators, or add a fourth decimal"
        )


def _numbers(table: Table, name: str, text: str) -> Floats:
    cells = table.columns[name]
    if "_" not in text:  # Python would read 1_0 as 10
        with suppress(ValueError):
            return cells.astype(np.float64)
    return np.array([_number_at(table, name, row) for row in range(len(cells))])


def _number_at(table: Table, name: str, row: int) -> float:
    cell = table.columns[name][row]
    try:
        return number_from(cell)
    except (ValueError, ZeroDivisionError):
        has_thousands = re.search(r"\d[\s.,']\d{3}[.,\s']", cell + " ")
        remedy = "; write it without thousands separators" if has_thousands else ""
        raise InputError(f"{table.place(row)}: the {name} {brief(cell)} is not a number{remedy}") from None


def number_from(cell: str) -> float:
    """A decimal, a percentage or a fraction; NaN for an empty cell. Raises ValueError for anything else."""
    text = cell.strip().replace(",", ".").replace("−", "-")
    if "_" in text:
        raise ValueError(text)
    if text.endswith("%"):
        return float(text[:-1].rstrip() + "e-2")
    above, slash, below = text.partition("/")
    if slash:
        return float(above) / float(below)
    return float(text or "nan")


def require_finite(table: Table, name: str, values: Floats) -> None:
    if not np.isfinite(values).all():
        row = int(np.argmin(np.isfinite(values)))
        cell = str(table.as_written(name)[row]).strip()
        raise InputError(f"{table.place(row)}: the {name} is {brief(cell) if cell else 'empty'}, not a finite number")


def labels_in(table: Table, *names: str) -> tuple[list[Label], list[Ints]]:
    """The labels that the named columns of text share, in order, and each column as positions among them."""
    codes, cells = pd.factorize(np.concatenate([table.columns[name] for name in names]))
    by_column = codes.reshape(len(names), -1)
    texts = list(map(table.text_of, cells if table.as_spelt else map(spelling, cells)))
    if "" in texts:
        are_empty = np.array([not text for text in texts])[by_column]
        column = are_empty.any(axis=1).argmax()
        raise InputError(f"{table.named(are_empty[column])}: the {names[column]} is empty")

    meant = labels_from(texts, by_column)
    labels = in_order(meant)
    position = {label: index for index, label in enumerate(labels)}
    positions = np.array([position[label] for label in meant])
    return labels, [positions[column] for column in by_column]


def positions_in(table: Table, name: str, known: Sequence[Label], what: str) -> Ints:
    """A column as positions among a model's labels. `what` names the table in messages."""
    labels, (found,) = labels_in(table, name)
    position = {spell(label): at for spell in (spelling, str) for at, label in enumerate(known)}
    unknown = [at for at, label in enumerate(labels) if str(label) not in position]
    if unknown:
        place = table.place(int(np.argmax(found == unknown[0])))
        label = labels[unknown[0]]
        remedy = "; wildcards are not read, so write a row for each" if "*" in str(label) else ""
        raise InputError(f"{place} of {what} has the {name} {label!r}, which no transition has{remedy}")
    return np.array([position[str(label)] for label in labels])[found]


def observations_in(table: Table) -> np.ndarray | None:
    """The column of observations, if there is one. An empty cell is a label too."""
    if "observations" not in table.columns:
        return None
    codes, cells = pd.factorize(table.columns["observations"])
    labels = labels_from([table.text_of(spelling(cell)) for cell in cells])
    return np.array(labels)[codes]


def labels_from(texts: list[str], columns: Iterable[Ints] = ()) -> Sequence[Label]:
    """Integers if all the texts are whole numbers, such as 7 or 7.0, and no two in a column merge; else the texts.

    Each of `columns` holds positions among the texts. By default all the texts are one column.
    """
    if not all(map(_WHOLE.fullmatch, texts)):
        return texts
    whole = [int(text.removesuffix(".0")) for text in texts]
    if len(set(whole)) == len(set(texts)):
        return whole
    held = [pd.unique(column) for column in columns]
    stay_apart = all(len({whole[at] for at in own}) == len({texts[at] for at in own}) for own in held)
    return whole if held and stay_apart else texts


def in_order(labels: Sequence[Label]) -> list[Label]:
    """The distinct labels: by value if all are numbers, and otherwise in the order of their first appearance."""
    distinct = list(dict.fromkeys(labels))
    with suppress(ValueError):
        values = {label: label if isinstance(label, int) else _label_value(label) for label in distinct}
        return sorted(distinct, key=values.__getitem__)
    return distinct


def _label_value(label: str) -> float:
    if not re.fullmatch(r"[-+]?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?", label):
        raise ValueError(label)
    return float(label.replace(",", "."))
