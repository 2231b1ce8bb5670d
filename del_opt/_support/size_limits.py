"""Size limits, checked before memory is taken."""

from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from math import inf
from typing import Any

from del_opt._support.arrays import choice, number
from del_opt.errors import LimitError

# name: (default, what it counts)
DEFAULTS: dict[str, tuple[float, str]] = {
    "file_bytes": (2e9, "bytes in a file, once unpacked"),
    "text_bytes": (5e8, "bytes in a JSON or CSV file"),
    "nesting": (32, "levels of nesting in a file"),
    "states": (5e6, "states"),
    "pairs": (2e7, "state-action pairs"),
    "dense_entries": (2.5e8, "entries in a dense array"),
    "member_entries": (2e7, "transition probabilities in MDPs that a structure tests as dense arrays"),
    "lipschitz_pairs": (5_000, "pairs to compare with each other"),
    "lipschitz_entries": (4e6, "transition probabilities in the exact method for Lipschitz"),
    "cone_pairs": (1_000, "pairs in the exact method's cone programmes"),
    "cone_entries": (250_000, "transition probabilities in the exact method's cone programmes"),
    "sample_entries": (4e6, "pairs times states in sample_complexity"),
    "union_parts": (256, "convex parts in a union"),
    "pyomo_terms": (250_000, "rows times pairs in F_lip with mutable Params"),
    "cvxpy_terms": (4e6, "rows times pairs in an LP with CVXPY's Parameters"),
    "tasks": (5e6, "points, resamples or runs in one study"),
    "irreducibility_states": (20_000, "states to test for irreducibility"),
}

# Each thread has its own, so that tasks that share a worker do not undo each other's limits.
_active: ContextVar[dict[str, float]] = ContextVar("limits")


def active_limits() -> dict[str, float]:
    return {name: default for name, (default, _) in DEFAULTS.items()} | _active.get({})


@contextmanager
def limits(**overrides: float) -> Iterator[dict[str, float]]:
    """Change this thread's size limits inside a `with` block, which receives all those in force. `inf` lifts one.

    >>> with limits(cone_pairs=5_000) as in_force:
    ...     in_force["cone_pairs"]
    5000.0
    """
    checked = {
        choice(name, "a limit", DEFAULTS): inf if most == inf else number(most, name, least=0)
        for name, most in overrides.items()
    }
    before = _active.set(_active.get({}) | checked)
    try:
        yield active_limits()
    finally:
        _active.reset(before)


def listed_within(name: str, items: Iterable[Any]) -> list[Any]:
    """`items` as a list, unless there are more than the limit `name` allows, or no end to them."""
    if isinstance(items, range):  # whose len() overflows
        require_within(name, (items.stop - items.start) // items.step)
    elif isinstance(items, Sized):
        require_within(name, len(items))
    most = active_limits()[name]
    listed = list(islice(items, int(most) + 1 if most < 2**62 else None))
    require_within(name, len(listed))
    return listed


def require_within(name: str, size: int, remedy: str = "") -> None:
    """Refuse `size` if it is past the limit `name`. `remedy` is a sentence on a cheaper way."""
    most = _active.get({}).get(name, DEFAULTS[name][0])
    if size > most:
        count = f"{size:,}" if size < 1e24 else "over 1e24"
        raise LimitError(
            f"{count} {DEFAULTS[name][1]}: the limit is {most:,.0f}. {remedy}{' ' if remedy else ''}"
            f"To raise the limit, use `with del_opt.limits({name}=...)` or `del-opt --limit {name}=...`."
        )
