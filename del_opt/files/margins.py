"""Comments and footers, which stand among or below the rows of a table and cannot be rows themselves."""

import re

from del_opt.files.layouts import DELIMITERS, Layout, cells_of

_MOST_FOOTER_LINES = 20
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum):?", re.IGNORECASE)
_LABELS = ("state", "action", "next_state")


def is_comment(row: list[str], layout: Layout) -> bool:
    """Whether a line starts with #, and is neither a row nor the start of one whose first label does."""
    if not row or not row[0].startswith("#"):
        return False
    if layout.delimiter == " " and not row[0].strip("#"):
        return True
    filled = sum(bool(cell.strip()) for cell in row)
    is_prose = " " in row[0].strip() or not row[0].strip("#")
    is_one_word = filled == 1 and row[0][1:].isalpha()
    return is_one_word or (is_prose and (filled == 1 or len(row) < layout.width))


def without_footer(text: str, layout: Layout) -> tuple[str, str]:
    """The text up to the end of its last row, and what follows: totals, or prose such as a source or a date."""
    end = len(text)
    for _ in range(_MOST_FOOTER_LINES):
        start = text.rfind("\n", 0, max(end - 1, 0)) + 1
        if not start or not _is_footer(text, start, end, layout):
            break
        end = start
    return text[:end], text[end:]


def _is_footer(text: str, start: int, end: int, layout: Layout) -> bool:
    line = text[start:end]
    closes_a_quote = line.count('"') % 2
    row = [cell.strip() for cell in cells_of(line, layout.delimiter)]
    filled = list(filter(None, row))
    if closes_a_quote or not filled:
        return not closes_a_quote
    if is_comment(row, layout):
        return True

    labels = [row[at] if at < len(row) else "" for name, at in layout.positions.items() if name in _LABELS]
    is_total = bool(_TOTAL.fullmatch(filled[0])) and not all(labels)
    stands_apart = not text[text.rfind("\n", 0, start - 1) + 1 : start].strip(DELIMITERS + "\n")
    is_too_short = len(filled) == 1 or (stands_apart and len(filled) < len(labels))
    is_prose = is_too_short and bool(re.search("[ :`]", filled[0]))
    # A row that was cut short, or typed with another delimiter, starts as other rows do.
    first_word = re.split(f"[{DELIMITERS}]", filled[0])[0]
    starts_a_cell = re.compile(rf'[\n"{layout.delimiter}] *{re.escape(first_word)}(?!\w)')
    return (is_total or is_prose) and not starts_a_cell.search(text, sum(map(len, layout.titles)), start)
