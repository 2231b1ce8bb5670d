"""The regret constant over a grid or a list of parameters."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import pandas as pd

from del_opt._support.parallel import is_serial, pickled, require_engine, run_tasks
from del_opt._support.progress import progress_bar
from del_opt.constants.claims import SAMPLINGS
from del_opt.errors import DelOptWarning, InputError
from del_opt.studies.building import built_at, for_workers, require_takes
from del_opt.studies.cells import FAILED, discount_option, listed_methods, solver_options
from del_opt.studies.fingerprints import code_fingerprint, described, digest
from del_opt.studies.frames import StudyTable
from del_opt.studies.points import Point, listed_points, policy_changes
from del_opt.studies.savings import baseline_of, saving_bounds
from del_opt.studies.sharing import in_order
from del_opt.studies.solving import Outcome, PointSolver, Recalled
from del_opt.studies.store import Record, Store
from del_opt.studies.stored_rows import Row, is_outdated, shown


def sweep(
    build: Callable[..., Any],
    points: Mapping[str, Any] | Iterable[Mapping[str, Any]] | pd.DataFrame,
    methods: str | Iterable[str] = "exact",
    *,
    store: str | os.PathLike[str] | None = None,
    recheck: bool = False,
    workers: int = 1,
    client: Any = None,
    progress: bool | None = None,
    tol: float = 1e-4,
    time_limit: float | None = None,
    backend: str = "highs",
    tie_tol: float | None = None,
    discount: float | None = None,
) -> pd.DataFrame:
    """Return a DataFrame of the regret constant K, with one row for each point, structure and method.

    The parameters come first, and `value`, `lower`, `upper`, `kind` and `status` are those of `regret_constant`.
    The exact rows of one MDP share what they prove, as in `compare`, and also across points that differ only in
    Lipschitz constants. Beside an exact row of no structure, `saving_lower` and `saving_upper` are as in `compare`.
    A failure is a row with the status "failed" and a `reason`. `policy_change` marks the points on both
    sides of a change in the optimal policy, between which a gap closes and K can blow up.

    Args:
        build: takes a point's parameters by name. It returns an MDP or an `Episodic`, alone or as (MDP, structures)
            with one structure, a list of them, or a dict from names to them.
        points: a grid, as a dict from each parameter to its values; or a list of dicts, or a DataFrame.
        store: a file that gets each point as it finishes. A rerun builds every stored point again, and solves only
            what is missing, failed or changed, as when `build` reads a data file that was edited. It refuses the
            store of a different study, or one that another sweep is using. With a longer `time_limit` it also solves
            the rows that a limit stopped. Partial bounds that an earlier del_opt stored as "exact" are solved again,
            with a warning; the method "partial" gives them as they are.
        recheck: refuse the store if the numbers of a stored point have changed, instead of solving it again.
        workers: local processes; -1 uses every core.
        client: a Dask client, in place of `workers`.
        progress: whether to show a bar; by default, if the sweep is long and on a terminal.
        tol, time_limit, backend, tie_tol: as in `regret_constant`, for each row.
        discount: that of the methods "generative" and "online", whose rows are T*. A parameter of this name will do
            too, which `build` must take.

    >>> from del_opt.generators import bandit
    >>> table = sweep(lambda mean: bandit([0.5, mean]), {"mean": [0.1, 0.4, 0.6]})
    >>> table[["mean", "value", "policy_change"]].round(2)
       mean  value  policy_change
    0   0.1   1.09          False
    1   0.4   4.97           True
    2   0.6   4.90           True
    """
    listed = listed_points(points)
    chosen = listed_methods(methods)
    options = solver_options(tol, time_limit, backend, tie_tol)
    options |= discount_option(discount, chosen)
    if discount is not None and "discount" in listed[0]:
        raise InputError("discount is both a parameter and an option; give it once")
    require_takes(build, listed[0])
    require_engine(workers, client)
    serial = is_serial(workers, client)
    if not serial:
        pickled([build, listed])  # to refuse them before the store is touched

    run = partial(run_tasks, workers=workers, client=client)
    with ExitStack() as stack:
        file = None
        function = None
        stored: dict[int, dict[str, Record]] = {}
        if store is not None:
            file = stack.enter_context(Store(store, {"points": _summary(listed), "methods": list(chosen), **options}))
            function = code_fingerprint(build)
            stored = dict(sorted(file.read().items()))

        make, sent = (partial(built_at, build), listed) if serial else for_workers(build, listed, run)
        own = [{name: point[name] for name in ["discount"] if name in point} for point in listed]
        posed = list(zip(sent, own, strict=True))
        solver = PointSolver(make, chosen, options, fingerprints=file is not None)
        records: dict[int, Outcome] = {}
        if file is not None:
            found = dict(run(solver.recall, [(posed[at], stored[at]) for at in stored]))
            recalled = {at: found[place] for place, at in enumerate(stored)}
            changed = [at for at in stored if recalled[at] is None]
            _require_same_study(file, [(listed[at], stored[at]) for at in changed], function, recheck)
            _warn_of_outdated_rows(file, filter(None, recalled.values()))
            records = {at: each.outcome for at, each in recalled.items() if each and each.is_finished}
            file.begin()

        missing = [at for at in range(len(listed)) if at not in records]
        tasks = [(posed[at], stored.get(at, {})) for at in missing]
        with progress_bar("Sweep", len(listed), progress) as advance, closing(run(solver.solve, tasks)) as outcomes:
            advance(len(listed) - len(missing))
            for place, outcome in outcomes:
                if outcome is None:
                    raise KeyboardInterrupt
                at = missing[place]
                records[at] = outcome
                worth_keeping = any(row["status"] != FAILED for row in outcome.rows)
                if file and worth_keeping:
                    file.append({"point": at, "function": function, **_stored(outcome)})
                advance()

    found_at = [records[at] for at in range(len(listed))]
    places = [f" at {_named(point)}" for point in listed]
    shared = in_order([each.rows for each in found_at], [each.nesting for each in found_at], places, options["tol"])
    return _table(listed, [each._replace(rows=rows) for each, rows in zip(found_at, shared, strict=True)])


def _stored(outcome: Outcome) -> Record:
    return {"question": outcome.question, "policy": outcome.policy, "rows": outcome.rows}


def _require_same_study(
    file: Store, changed: list[tuple[Point, dict[str, Record]]], function: str | None, recheck: bool
) -> None:
    """New data for the same function is the same study. Records before version 3 do not name their function."""
    for point, records in changed:
        *_, latest = records.values()
        if recheck or latest.get("function", function) != function:
            raise file.different_study(
                f"at {_named(point)}, the function no longer gives the MDP and the "
                "structures that it gave then (it, its data or its random seed has changed)"
            )


def _warn_of_outdated_rows(file: Store, recalled: Iterable[Recalled]) -> None:
    """It comes before the work, so that a user who wants the old numbers can stop."""
    methods = [row["method"] for each in recalled for row in each.outcome.rows if is_outdated(row)]
    if not methods:
        return
    message = (
        f"{len(methods)} row(s) of the store {file.path} are from an earlier del_opt, which gave only partial bounds "
        "and unproved values where optimal play leaves some states behind. They are solved again, so their values "
        "change. The old lines stay in the file, and each new row's notes give the old value."
    )
    if "exact" in methods:
        message += (
            " To get the stored partial bounds with no solving, ask for the method 'partial' in place of 'exact'."
        )
    warnings.warn(message, DelOptWarning, stacklevel=3)


def _summary(points: list[Point]) -> str:
    names = sorted(points[0])
    code = digest(*(described(point[name]).encode() for point in points for name in names))
    return f"{len(points)} in ({', '.join(names)}) with checksum {code}"


def _named(point: Point) -> str:
    return ", ".join(f"{name}={described(value)}" for name, value in point.items())


def _table(points: list[Point], records: list[Outcome]) -> pd.DataFrame:
    changes = policy_changes(points, [record.policy for record in records])
    discounted = [max(row.get("discounted_policy", "") for row in record.rows) for record in records]
    discounted_changes = policy_changes(points, discounted) if any(discounted) else changes
    # A point that could not be built has a failed row for each structure that the others have.
    seen = dict.fromkeys(row["structure"] for record in records for row in record.rows)
    names = [name for name in seen if name is not None] or [""]
    has_savings = any(0 < len(record.nesting.unstructured) < len(names) for record in records)

    rows = []
    failed = []
    for at, (point, record) in enumerate(zip(points, records, strict=True)):
        own = list(map(shown, record.rows))
        if own[0]["structure"] is None:
            own = [row | {"structure": name} for name in names for row in own]
        if has_savings:
            own = _with_savings(own, record.nesting.unstructured)
        # The parameters come first, and a parameter named reward_model keeps its value.
        of_k = {"policy": record.policy, "policy_change": changes[at]}
        of_samples = {"policy": discounted[at], "policy_change": discounted_changes[at]}
        rows += [point | row | point | (of_samples if row["method"] in SAMPLINGS else of_k) for row in own]
        failed += [(point, row["reason"]) for row in own if row["status"] == FAILED]

    if failed:
        point, reason = failed[0]
        message = f"{len(failed)} of {len(rows)} rows failed; the first, at {_named(point)}: {reason}"
        warnings.warn(message, DelOptWarning, stacklevel=3)
    return StudyTable(rows)


def _with_savings(rows: list[Row], unstructured: tuple[str, ...]) -> list[Row]:
    baselines = [row for row in rows if row["structure"] in unstructured]
    return [row | saving_bounds(row, baseline_of(row, baselines), row["structure"] in unstructured) for row in rows]
