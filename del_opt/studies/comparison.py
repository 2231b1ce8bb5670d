"""One MDP under several structures and methods, as one table."""

import warnings
from collections.abc import Container, Iterable, Mapping
from math import inf, nan
from typing import Any

import pandas as pd

from del_opt.constants.claims import Kind, Status
from del_opt.episodic.problem import Episodic, base_of
from del_opt.errors import DelOptWarning, InputError
from del_opt.model.mdp import MDP, require_mdp
from del_opt.structures.base import METHODS, Structure
from del_opt.structures.known import Unstructured
from del_opt.studies.cells import NOT_APPLICABLE, listed_methods, solve_cell, solver_options
from del_opt.studies.frames import StudyTable

_COLUMNS = ["value", "lower", "upper", "kind", "status", "saving", "seconds", "reward_model", "reason", "notes"]


def compare(
    mdp: MDP | Episodic,
    structures: Mapping[str, Structure] | Iterable[Structure] | Structure = (),
    methods: Iterable[str] | str | None = None,
    *,
    tol: float = 1e-4,
    time_limit: float | None = None,
    backend: str = "highs",
    tie_tol: float | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Return a DataFrame of K with one row for each structure and method, beginning with no structure.

    `value`, `lower`, `upper`, `kind` and `status` are those of `regret_constant`.
    `saving` is the share of K that the structure is proved to save: 1 − `upper` / (`lower` with no structure).
    It is NaN where the two ends leave open whether there is any, as when two open brackets overlap.
    A cell that fails is a row with its `reason`. `time_limit` holds for each cell, as in `regret_constant`, and
    Ctrl-C returns the rows so far. `methods` is every one that applies but "partial", unless given.
    """
    require_mdp(base_of(mdp))
    options = solver_options(tol, time_limit, backend, tie_tol) | {"progress": progress}
    chosen = METHODS if methods is None else listed_methods(methods)
    named = _named(structures)
    cells = [(name, structure, method) for name, structure in named.items() for method in chosen]

    rows: list[dict[str, Any]] = []
    baseline = None
    for name, structure, method in cells:
        try:
            row, _ = solve_cell(mdp, structure, method, **options)
            if baseline is None and method == "exact":
                baseline = row
            # With no upper end there is no saving, so the fast partial bounds need not wait for a search.
            if baseline is None and "exact" not in chosen and row["upper"] < inf:
                baseline = _quiet_baseline(mdp, options)
        except KeyboardInterrupt:
            if not rows:
                raise
            break
        if methods is None and row["status"] == NOT_APPLICABLE and method != "exact":
            continue
        rows.append({"structure": name, "method": method, **row})
        if row["status"] == Status.INTERRUPTED:
            break
    for row in rows:
        row["saving"] = _proved_saving(row, named[row["structure"]], baseline) if baseline else nan
    return StudyTable(rows, columns=["structure", "method", *_COLUMNS])


def _quiet_baseline(mdp: MDP | Episodic, options: dict[str, Any]) -> dict[str, Any]:
    """The exact row of no structure, when it was not asked for. The table's own rows give its warnings."""
    with warnings.catch_warnings(action="ignore", category=DelOptWarning):
        row, _ = solve_cell(mdp, None, "exact", **options)
    if row["status"] == Status.INTERRUPTED:
        raise KeyboardInterrupt
    return row


def _proved_saving(row: dict[str, Any], structure: Structure, baseline: dict[str, Any]) -> float:
    if not (baseline["lower"] > 0 and row["upper"] < inf):
        return nan
    if structure == Unstructured():
        return 0.0
    if row["upper"] < baseline["lower"]:
        return 1 - row["upper"] / baseline["lower"]
    # Inside an open bracket for no structure, even an exact K may be a saving.
    saves_nothing = row["kind"] == Kind.EXACT and baseline["kind"] != Kind.PARTIAL_BOUND
    return 0.0 if saves_nothing else nan


def _named(structures: Any) -> dict[str, Structure]:
    """By name, with `Unstructured` first."""
    if isinstance(structures, Mapping):
        given = [(str(name), structure) for name, structure in structures.items()]
    else:
        listed = structures if isinstance(structures, Iterable) else [structures]
        given = [(getattr(structure, "name", ""), structure) for structure in listed]
    for _, structure in given:
        if not isinstance(structure, Structure):
            raise InputError(f"compare takes structures, in a list or by name in a dict, not {structure!r}")
    if not any(structure == Unstructured() for _, structure in given):
        given.append(("unstructured", Unstructured()))
    given.sort(key=lambda each: each[1] != Unstructured())

    named: dict[str, Structure] = {}
    for name, structure in given:
        named[_free_name(name, named)] = structure
    return named


def _free_name(name: str, taken: Container[str]) -> str:
    """`name`, followed by a count from 2 if it is taken."""
    free = name
    count = 1
    while free in taken:
        count += 1
        free = f"{name} {count}"
    return free
