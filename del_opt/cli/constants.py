"""The commands `bound`, `compare`, `check` and `verify`."""

import json
import re
from math import ceil, floor, isnan
from pathlib import Path
from typing import Annotated, Any

import typer

import del_opt as do
from del_opt.cli.common import (
    METHOD_HELP,
    STRUCTURE_HELP,
    STUDY_METHOD_HELP,
    ColumnsOption,
    DiscountOption,
    EncodingOption,
    Episodes,
    HorizonOption,
    ModelFile,
    OutcomeOption,
    RewardsOption,
    RewardTableOption,
    StartOption,
    StationaryOption,
    SupportOption,
    TieTol,
    TimeLimit,
    all_with_support,
    discount_of_samples,
    model_files,
    named_structure,
    read_model,
    read_support,
    with_support,
)
from del_opt.cli.outputs import figure_saved_to, json_records, require_writable, save_result

Tol = Annotated[float, typer.Option(help="The relative width at which the exact search stops.")]
Backend = Annotated[str, typer.Option(help="How LPs reach HiGHS: highs, pyomo or cvxpy.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print strict JSON, in which null stands for infinity.")]
Table = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the table: .csv, .md or .tex.")]
Plot = Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the table: .png, .pdf or .svg.")]


def bound(
    file: ModelFile,
    structure: Annotated[str, typer.Option("--structure", "-s", help=STRUCTURE_HELP)] = "unstructured",
    method: Annotated[str, typer.Option("--method", "-m", help=METHOD_HELP)] = "exact",
    rewards: RewardsOption = None,
    columns: ColumnsOption = None,
    reward_table: RewardTableOption = None,
    start: StartOption = None,
    horizon: HorizonOption = None,
    discount: DiscountOption = None,
    stationary: StationaryOption = None,
    support: SupportOption = None,
    outcome: OutcomeOption = None,
    encoding: EncodingOption = None,
    tol: Tol = 1e-4,
    time_limit: TimeLimit = None,
    backend: Backend = "highs",
    tie_tol: TieTol = None,
    as_json: AsJson = False,
    table: Table = None,
    plot: Plot = None,
    certificate: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the evidence for `verify`.")] = None,
    programme: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the LP: .lp or .mps.")] = None,
    flow: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw the rates between states, beside the weightiest witness's route."),
    ] = None,
    grid: Annotated[
        str | None, typer.Option(metavar="ROWSxCOLUMNS", help="Put the states of --flow on a grid, such as 8x8.")
    ] = None,
) -> None:
    """Compute the regret constant K, and the exploration rate of each pair."""
    outputs = {"table": table, "plot": plot, "certificate": certificate, "programme": programme, "flow": flow}
    require_writable(model_files(file, reward_table, support), **outputs)
    mdp, carried = read_model(
        file, rewards, columns, reward_table, Episodes(start, horizon, discount, stationary), outcome, encoding
    )
    shape = _grid_shape(grid, flow)
    if flow:
        _require_drawable(mdp, shape)
    options: dict[str, Any] = {"tol": tol, "time_limit": time_limit, "backend": backend, "tie_tol": tie_tol}
    known = with_support(named_structure(structure, carried), read_support(support, mdp, encoding))
    result = do.regret_constant(mdp, known, method, **options)

    # The result comes first, so that a file that cannot be written does not lose it.
    print(result.to_json() if as_json else result)
    if carried and structure == "unstructured" and not as_json:
        print(f"Structures in the file, for --structure: {', '.join(carried)}")

    save_result(result, table=table, certificate=certificate, programme=programme, plot=plot)
    if flow:
        _draw_flow(result, shape, flow)
    if result.status is do.Status.INTERRUPTED:
        raise typer.Exit(130)


def _grid_shape(grid: str | None, flow: Path | None) -> tuple[int, int] | None:
    if grid is None:
        return None
    sides = re.fullmatch(r"(\d{1,9})[x,](\d{1,9})", grid)
    if not (sides and flow):
        raise do.InputError("--grid goes with --flow, and takes ROWSxCOLUMNS, such as 8x8")
    return int(sides[1]), int(sides[2])


def _require_drawable(mdp: "do.MDP | do.Episodic", shape: tuple[int, int] | None) -> None:
    """Refuse before the search, which may be long."""
    from del_opt.planning.looped import loop_of
    from del_opt.plots.layouts import layout_of

    layout_of(loop_of(mdp), shape)


def _draw_flow(result: "do.RegretConstant", shape: tuple[int, int] | None, path: Path) -> None:
    from del_opt.structures.base import BRACKETING_METHODS

    witnesses = result.witnesses if result.method in BRACKETING_METHODS else ()
    with figure_saved_to(path, 2 if witnesses else 1) as axes:
        do.plots.flow(result, shape, ax=axes[0])
        if witnesses:
            do.plots.flow(result, shape, witness=max(witnesses, key=lambda each: each.weight), ax=axes[1])


def compare(
    file: ModelFile,
    structure: Annotated[
        list[str] | None,
        typer.Option("--structure", "-s", help=f"{STRUCTURE_HELP} May be repeated; by default, the file's."),
    ] = None,
    method: Annotated[
        list[str] | None,
        typer.Option(
            "--method",
            "-m",
            help=f"{METHOD_HELP} {STUDY_METHOD_HELP} May be repeated; by default, the first three.",
        ),
    ] = None,
    rewards: RewardsOption = None,
    columns: ColumnsOption = None,
    reward_table: RewardTableOption = None,
    start: StartOption = None,
    horizon: HorizonOption = None,
    discount: DiscountOption = None,
    stationary: StationaryOption = None,
    support: SupportOption = None,
    outcome: OutcomeOption = None,
    encoding: EncodingOption = None,
    tol: Tol = 1e-4,
    time_limit: TimeLimit = None,
    backend: Backend = "highs",
    tie_tol: TieTol = None,
    as_json: AsJson = False,
    table: Table = None,
    plot: Plot = None,
) -> None:
    """Compare structures and methods in one table. The exit status is 1 if a cell failed."""
    require_writable(model_files(file, reward_table, support), table=table, plot=plot)
    episodes = Episodes(start, horizon, discount, stationary)
    options: dict[str, Any] = {"tol": tol, "time_limit": time_limit, "backend": backend, "tie_tol": tie_tol}
    if discount_of_samples(method, episodes):
        options["discount"] = discount
        episodes = episodes._replace(discount=None)
    mdp, carried = read_model(file, rewards, columns, reward_table, episodes, outcome, encoding)
    structures = {name: named_structure(name, carried) for name in structure} if structure else carried
    if support:
        structures = all_with_support(
            {"unstructured": do.Unstructured()} | structures, read_support(support, mdp, encoding)
        )
    rows = do.compare(mdp, structures, method or None, **options)

    print(json.dumps(json_records(rows), allow_nan=False) if as_json else _comparison_text(rows, mdp))
    if table:
        do.export_table(rows, table)
    if plot:
        with figure_saved_to(plot) as (ax,):
            do.plots.constants(rows, ax)

    if (rows["status"] == do.Status.INTERRUPTED).any():
        raise typer.Exit(130)
    failed = rows["status"] == "failed"
    if failed.any() or rows["value"].isna().all():
        raise do.DelOptError(rows["reason"][failed.idxmax()])


def _kind_text(kind: str, status: str) -> str:
    if status == do.Status.SOLVED:
        return kind
    return f"{kind} ({status})" if kind else status


def _saving_text(lower: float, upper: float) -> str:
    """In per cent, rounded outwards."""
    if isnan(lower):
        return ""
    least = floor(1000 * lower) / 10
    most = ceil(1000 * upper) / 10
    return f"{least:g}" if least == most else f"{least:g} to {most:g}"


def _comparison_text(rows: Any, mdp: "do.MDP | do.Episodic") -> str:
    from del_opt.constants.claims import SAMPLINGS, symbol_of
    from del_opt.episodic.problem import base_of

    samplings = [name for name in SAMPLINGS if (rows["method"] == name).any()]
    symbol = symbol_of(rows["method"])
    shown = rows[["structure", "method", "value", "lower", "upper", "kind"]].assign(
        kind=list(map(_kind_text, rows["kind"], rows["status"])),
        saving=list(map(_saving_text, rows["saving_lower"], rows["saving_upper"])),
        seconds=rows["seconds"].round(2),
    )
    lines = [
        do.export_table(shown.rename(columns={"saving": "saving %"})),
        f"Rewards: {base_of(mdp).reward_model}. Proved: lower <= {symbol} <= upper. "
        "Saving: proved, against no structure.",
        *([f"The {' and '.join(samplings)} rows are T*, in samples per log(1/risk)."] if samplings else []),
        *(f"{row.structure}, {row.method}: {row.reason}" for row in rows.itertuples() if row.reason),
        *(f"Note: {notes}" for notes in dict.fromkeys(rows["notes"]) if notes),
    ]
    return "\n".join(lines)


def check(
    file: ModelFile,
    ergodicity: Annotated[
        bool, typer.Option("--ergodicity", help="Also test that every policy is irreducible.")
    ] = False,
    rewards: RewardsOption = None,
    columns: ColumnsOption = None,
    reward_table: RewardTableOption = None,
    start: StartOption = None,
    horizon: HorizonOption = None,
    discount: DiscountOption = None,
    stationary: StationaryOption = None,
    support: SupportOption = None,
    outcome: OutcomeOption = None,
    encoding: EncodingOption = None,
    tie_tol: TieTol = None,
) -> None:
    """Say which bound a model admits, and whether it lies in its structures. The exit status is 1 if not."""
    from del_opt.episodic.problem import base_of
    from del_opt.planning.looped import loop_of

    model, carried = read_model(
        file, rewards, columns, reward_table, Episodes(start, horizon, discount, stationary), outcome, encoding
    )
    mdp = base_of(model)
    loop = loop_of(model)
    if (moves := read_support(support, mdp, encoding)) is not None:
        carried[str(support)] = moves
    print(f"{mdp.n_states} states, {mdp.n_actions} actions, {mdp.available.sum()} pairs; rewards {mdp.reward_model}")
    if isinstance(model, do.Episodic):
        print(f"Episodes: {model.summary}; their loop has {loop.n_states} states")
    for note in loop.notes:
        print(f"Note: {note}")

    faults = []
    diagnosis = do.diagnose(loop, ergodicity=ergodicity, tie_tol=tie_tol)
    if diagnosis.case is do.Case.START_DEPENDENT:
        faults.append("the optimal gain depends on the start")
    else:
        solved = do.plan(loop, tie_tol=tie_tol)
        print(f"Gain {solved.gain:.6g}, span {solved.span:.6g}, least gap {solved.least_gap:.6g}")
    print(diagnosis)
    for name, structure in carried.items():
        try:
            structure.check(mdp)
            print(f"Structure {name}: holds")
        except do.StructureError as error:
            print(f"Structure {name}: {error}")
            faults.append(f"the structure {name!r} does not hold")
    if faults:
        raise do.InputError("; ".join(faults))


def verify(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A certificate from --certificate.")],
    tol: Annotated[float, typer.Option(help="The relative shortfall that is put down to the cone solver.")] = 1e-6,
    trust_tolerances: Annotated[
        bool, typer.Option("--trust-tolerances", help="Take any precision and tie_tol that the certificate states.")
    ] = False,
) -> None:
    """Check a certificate without repeating the search. The exit status is 1 if it does not hold."""
    found = do.verify(file, tol=tol, trust_tolerances=trust_tolerances)
    print(found)
    if not found:
        raise typer.Exit(1)
