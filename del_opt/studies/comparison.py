"""One MDP under several structures and methods, as one table."""

import warnings
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from math import inf
from typing import Any

import pandas as pd

from del_opt.constants.claims import SAMPLINGS, Status
from del_opt.constants.result import RegretConstant
from del_opt.episodic.problem import Episodic, base_of
from del_opt.errors import DelOptWarning, InputError
from del_opt.model.mdp import MDP, require_mdp
from del_opt.structures.base import METHODS, Structure
from del_opt.structures.known import Unstructured
from del_opt.studies.cells import NOT_APPLICABLE, discount_option, listed_methods, solve_cell, solver_options
from del_opt.studies.frames import StudyTable
from del_opt.studies.savings import SAVING_BOUNDS, baseline_of, proved_saving, saving_bounds
from del_opt.studies.sharing import Nesting, in_order, with_borrowed_witnesses

_ANSWER = ["value", "lower", "upper", "kind", "status"]
_COLUMNS = [*_ANSWER, "saving", *SAVING_BOUNDS, "seconds", "reward_model", "reason", "notes"]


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
    discount: float | None = None,
) -> pd.DataFrame:
    """Return a DataFrame of K with one row for each structure and method, beginning with no structure.

    `value`, `lower`, `upper`, `kind` and `status` are those of `regret_constant`, but the exact rows share what they
    prove: a structure takes the lower bounds of those inside it, and the upper bounds of those around it.
    The share of K that a structure saves is proved to lie between `saving_lower` and `saving_upper`. `saving` is the
    first of these, or NaN if it is open whether there is any, as when two open brackets overlap.
    A cell that fails is a row with its `reason`. `time_limit` holds for each cell, as in `regret_constant`, and
    Ctrl-C returns the rows so far. `methods` is every one that applies but "partial", unless given.

    The methods "generative" and "online" give rows of T*, from `sample_complexity` with this `discount`.
    """
    require_mdp(base_of(mdp))
    options: dict[str, Any] = solver_options(tol, time_limit, backend, tie_tol) | {"progress": progress}
    chosen = METHODS if methods is None else listed_methods(methods)
    options |= discount_option(discount, chosen)
    named = _named(structures)
    cells = [(name, structure, method) for name, structure in named.items() for method in chosen]

    rows: list[dict[str, Any]] = []
    results: dict[str, RegretConstant | None] = {}
    baseline = None
    for name, structure, method in cells:
        try:
            row, result = solve_cell(mdp, structure, method, **options)
            if method == "exact":
                results[name] = result
            # With no upper end there is no saving, so the fast partial bounds need not wait for a search.
            if baseline is None and "exact" not in chosen and method not in SAMPLINGS and row["upper"] < inf:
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

    nesting = Nesting.of(mdp, named, rows)
    if len(results) == len(named) and rows[-1]["status"] != Status.INTERRUPTED:
        with suppress(KeyboardInterrupt):
            rows = with_borrowed_witnesses(rows, named, nesting, results.get, options["tol"], options["time_limit"])
    (rows,) = in_order([rows], [nesting], [""], options["tol"])

    baselines = [row for row in rows if named[row["structure"]] == Unstructured()]
    baselines += [] if baseline is None else [baseline | {"method": "exact"}]
    for row in rows:
        baseline = baseline_of(row, baselines)
        is_unstructured = named[row["structure"]] == Unstructured()
        row["saving"] = proved_saving(row, baseline, is_unstructured)
        row.update(saving_bounds(row, baseline, is_unstructured))
    return StudyTable(rows, columns=["structure", "method", *_COLUMNS])


def _quiet_baseline(mdp: MDP | Episodic, options: dict[str, Any]) -> dict[str, Any]:
    """The exact row of no structure, when it was not asked for. The table's own rows give its warnings."""
    with warnings.catch_warnings(action="ignore", category=DelOptWarning):
        row, _ = solve_cell(mdp, None, "exact", **options)
    if row["status"] == Status.INTERRUPTED:
        raise KeyboardInterrupt
    return row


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
