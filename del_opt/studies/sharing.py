"""What the exact rows of one MDP prove of each other.

If Φ ⊆ Φ′, a witness for Φ is one for Φ′, and rates that are feasible for Φ′ are so for Φ. So lower bounds pass outwards
and upper bounds inwards. The rows of T* do the same, for each way to sample. The other rows stay as they are.
"""

import warnings
from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from math import isnan

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.budget import UNLIMITED, Budget
from del_opt.constants.claims import SAMPLINGS, Kind, Status
from del_opt.constants.provers.borrowing import borrowed_lower
from del_opt.constants.result import RegretConstant
from del_opt.episodic.problem import Episodic, base_of
from del_opt.errors import DelOptWarning
from del_opt.model.mdp import MDP
from del_opt.structures.base import Structure
from del_opt.structures.known import Unstructured
from del_opt.structures.nesting import is_inside, parts_of
from del_opt.studies.fingerprints import Scale, scales_of
from del_opt.studies.stored_rows import Row, joined

_BRACKETING = ("exact", *SAMPLINGS)
_MOST_OVERLAP = 1e-6  # the share by which rounding may put a lower bound above an upper one
_BORROWING_SHARE = 0.1  # of the time limit, for each lender


@dataclass(frozen=True)
class Nesting:
    """How the structures of one MDP lie in each other, by name. It is small, so that a worker can send it back."""

    pairs: frozenset[tuple[str, str]] = frozenset()
    """Each is (inner, outer)."""
    scales: Mapping[str, Scale] = field(default_factory=dict)
    unstructured: tuple[str, ...] = ()

    @classmethod
    def of(cls, problem: MDP | Episodic, structures: Mapping[str, Structure], rows: Sequence[Row]) -> "Nesting":
        """Among the structures whose rows have a bracket to share."""
        named = {row["structure"]: structures[row["structure"]] for row in rows if _shares(row, _BRACKETING)}
        mdp = base_of(problem)
        pairs = [
            (inner, outer) for inner, outer in permutations(named, 2) if is_inside(named[inner], named[outer], mdp)
        ]
        unstructured = [name for name, structure in named.items() if type(structure) is Unstructured]
        return cls(frozenset(pairs), scales_of(problem, named), tuple(unstructured))

    def relates(self, first: str, second: str) -> bool:
        return (first, second) in self.pairs or (second, first) in self.pairs


def with_borrowed_witnesses(
    rows: Sequence[Row],
    structures: Mapping[str, Structure],
    nesting: Nesting,
    result_of: Callable[[str], RegretConstant | None],
    tol: float,
    time_limit: float | None,
) -> list[Row]:
    """The rows of one MDP, where each open bracket has tried the witnesses of structures not nested with its own."""
    lowers = {row["structure"]: row["lower"] for row in rows if _shares(row)}

    def offer(lender: str, structure: Structure) -> float:
        found = result_of(lender)
        budget = UNLIMITED if time_limit is None else Budget.of_seconds(_BORROWING_SHARE * time_limit).with_grace()
        return 0.0 if found is None else borrowed_lower(found, structure, budget)

    def improved(row: Row) -> Row:
        name = row["structure"]
        structure = structures[name]
        # The membership test of a user's class may leave out some of its constraints.
        is_testable = all(part.is_built_in for part in parts_of(structure))
        if not (_shares(row) and is_testable) or row["status"] == Status.SOLVED:
            return row
        lenders = [other for other in lowers if lowers[other] > row["lower"] and not nesting.relates(name, other)]
        lower, lender = max(((offer(other, structure), other) for other in lenders), default=(0.0, ""))
        if not row["lower"] < lower <= row["upper"] * (1 + _MOST_OVERLAP):
            return row
        return _tightened(row, lower, row["upper"], tol, f"The lower bound is from witnesses found for {lender!r}.")

    return list(map(improved, rows))


def in_order(
    tables: Sequence[Sequence[Row]], nestings: Sequence[Nesting], places: Sequence[str], tol: float
) -> list[list[Row]]:
    """The rows of each point, with the best bounds of the structures that are nested with theirs, at any point.

    `places` has the words for each point, such as " at L=2".
    """
    shared = _in_order(tables, nestings, places, tol, "exact")
    within_points = [replace(nesting, scales={}) for nesting in nestings]  # The points' discounts may differ.
    for sampling in SAMPLINGS:
        shared = _in_order(shared, within_points, places, tol, sampling)
    return shared


def _in_order(
    tables: Sequence[Sequence[Row]], nestings: Sequence[Nesting], places: Sequence[str], tol: float, method: str
) -> list[list[Row]]:
    cells = [(at, row) for at, rows in enumerate(tables) for row in rows if _shares(row, [method])]
    cells.sort(key=lambda cell: (places[cell[0]], cell[1]["structure"]))  # which settles ties, whatever the order
    numbers = {(at, row["structure"]): number for number, (at, row) in enumerate(cells)}
    names = [f"{row['structure']!r}{places[at]}" for at, row in cells]
    lowers = np.array([row["lower"] for _, row in cells])
    uppers = np.array([row["upper"] for _, row in cells])
    order = _Order(numbers, nestings)
    best_lower = order.best(lowers, outwards=True)
    best_upper = order.best(-uppers, outwards=False)

    crossed = np.flatnonzero(lowers[best_lower] > uppers[best_upper] * (1 + _MOST_OVERLAP))
    if len(crossed):
        message = (
            f"The lower bound of {names[best_lower[crossed[0]]]} is above the upper bound of "
            f"{names[best_upper[crossed[0]]]}, which contains it. One of them is wrong, so no row takes another's "
            "bounds. `verify` can check their certificates."
        )
        warnings.warn(message, DelOptWarning, stacklevel=3)
        return [list(rows) for rows in tables]

    def improved(at: int, row: Row) -> Row:
        if not _shares(row, [method]):
            return row
        own = numbers[at, row["structure"]]
        inner = best_lower[own]
        outer = best_upper[own]
        note = joined(
            f"The lower bound is that of {names[inner]}, which lies inside this structure." * bool(inner != own),
            f"The upper bound is that of {names[outer]}, which contains this structure." * bool(outer != own),
        )
        return _tightened(row, float(lowers[inner]), float(uppers[outer]), tol, note) if note else row

    return [[improved(at, row) for row in rows] for at, rows in enumerate(tables)]


class _Order:
    """Which of the numbered rows lie inside which: by the pairs at each point, and by the scales across points."""

    def __init__(self, numbers: Mapping[tuple[int, str], int], nestings: Sequence[Nesting]) -> None:
        self._pairs = sorted(
            (numbers[at, inner], numbers[at, outer])
            for at, nesting in enumerate(nestings)
            for inner, outer in nesting.pairs
            if (at, inner) in numbers and (at, outer) in numbers
        )
        families: dict[str, dict[int, tuple[float, ...]]] = defaultdict(dict)
        for (at, name), number in numbers.items():
            if scale := nestings[at].scales.get(name):
                families[scale.family][number] = scale.constants
        self._families = [
            (np.array([*family]), np.array([*family.values()])) for family in families.values() if len(family) > 1
        ]

    def best(self, bounds: Floats, outwards: bool) -> Ints:
        """For each row, the one with the greatest bound that reaches it. Bounds pass outwards, or else inwards."""
        best = np.arange(len(bounds))
        while True:
            before = best.copy()
            for giver, taker in (pair if outwards else pair[::-1] for pair in self._pairs):
                if bounds[best[giver]] > bounds[best[taker]]:
                    best[taker] = best[giver]
            for members, constants in self._families:
                _pass_along(best, bounds, members, constants if outwards else -constants)
            if np.array_equal(best, before):
                return best


def _pass_along(best: Ints, bounds: Floats, members: Ints, constants: Floats) -> None:
    """Each member offers its bound to those whose constants are all at least its own, the best offer first."""
    unserved = np.ones(len(members), dtype=bool)
    for giver in np.argsort(-bounds[best[members]], kind="stable"):
        if unserved[giver]:
            reached = unserved & (constants >= constants[giver]).all(axis=1)
            offer = best[members[giver]]
            takers = members[reached]
            best[takers[bounds[best[takers]] < bounds[offer]]] = offer
            unserved &= ~reached


def _shares(row: Row, methods: Container[str] = ("exact",)) -> bool:
    return row["method"] in methods and not isnan(row["lower"])


def _tightened(row: Row, lower: float, upper: float, tol: float, note: str) -> Row:
    """The row with this bracket. A row that was solved moves by less than `tol`, which needs no note."""
    lower = min(lower, upper)  # Rounding may cross them.
    row = row | {"lower": lower, "upper": upper}
    if row["status"] != Status.SOLVED:
        row["notes"] = joined(row["notes"], note)
    if upper - lower <= tol * lower:
        row["kind"] = str(Kind.EXACT)
        if row["status"] != Status.INTERRUPTED:
            row["status"] = str(Status.SOLVED)
    return row | {"value": lower if row["kind"] == Kind.PARTIAL_BOUND else upper}
