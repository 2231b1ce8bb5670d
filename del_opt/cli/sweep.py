"""The `sweep` command."""

import dataclasses
import inspect
import json
from collections.abc import Callable
from functools import partial, reduce
from operator import and_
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
    reward_model,
)
from del_opt.cli.outputs import figure_saved_to, require_writable

# Each generator of MDPs, with the generator of its structures.
_GENERATORS = {
    "two_cluster": "two_cluster_structures",
    "smooth_random_mdp": "smooth_random_structures",
    "random_mdp": None,
    "river_swim": None,
    "bandit": None,
    "admission_control": "admission_control_structures",
    "service_rate_control": "service_rate_control_structures",
    "inventory": "inventory_structures",
    "machine_replacement": "machine_replacement_structures",
    "sysadmin": "sysadmin_structures",
    "rooms": "rooms_structures",
    "deep_sea": None,
    "six_arms": None,
    "strens_chain": "strens_chain_structures",
    "corridor": "corridor_structures",
    "puddle_world": "puddle_world_structures",
    "mountain_car": "mountain_car_structures",
}
_WITH_LIPSCHITZ = ("two_cluster", "smooth_random_mdp")
_LIPSCHITZ = ("L", "L_action", "alpha", "alpha_action", "L_reward", "L_reward_action")
_OF_TEXTS = ("layout", "topology")
_OF_EPISODES = ("horizon", "discount", "stationary")
_PRINTED = ["structure", "method", "value", "lower", "upper", "kind", "status", "span", "least_gap", "policy_change"]
_MOST_VALUES = 1_000_000
_MOST_REMARKS = 5

Model = tuple["do.MDP | do.Episodic", dict[str, "do.Structure"]]


def sweep(
    source: Annotated[str, typer.Argument(help=f"A model file, or a generator: {', '.join(_GENERATORS)}.")],
    vary: Annotated[
        list[str],
        typer.Argument(
            metavar="NAME=VALUES...",
            help="The axes of the grid: L=1,2,4 or L=FIRST:LAST:COUNT or L=FIRST:LAST:COUNT:log. A name is an "
            f"argument of the generator, one of {', '.join(_OF_EPISODES)}, or a constant of a Lipschitz structure: "
            f"{', '.join(_LIPSCHITZ)}.",
        ),
    ],
    structure: Annotated[
        list[str] | None,
        typer.Option(help=f"{STRUCTURE_HELP} May be repeated. By default, unstructured and the source's own."),
    ] = None,
    method: Annotated[
        list[str] | None, typer.Option(help=f"{METHOD_HELP} {STUDY_METHOD_HELP} May be repeated; by default, exact.")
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
    tol: Annotated[float, typer.Option(help="The relative width of the exact method's bracket.")] = 1e-4,
    time_limit: TimeLimit = None,
    tie_tol: TieTol = None,
    store: Annotated[Path | None, typer.Option(help="Keep results here as they come; a rerun resumes.")] = None,
    workers: Annotated[int, typer.Option(help="Processes; -1 uses every core.")] = 1,
    output: Annotated[Path | None, typer.Option(help="Write the whole table: .csv, .md or .tex.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw the value against the first axis that varies.")] = None,
    heat_map: Annotated[bool, typer.Option("--heat-map", help="Draw two axes as heat maps instead.")] = False,
    log: Annotated[bool, typer.Option("--log", help="Draw the value on a logarithmic scale.")] = False,
) -> None:
    """K or T* over a grid of parameters of a generator, or of a model file's structures."""
    from del_opt.studies.cells import FAILED, NOT_APPLICABLE

    grid = dict(map(_axis, vary))
    if len(grid) < len(vary):
        raise do.InputError("a parameter is given twice; list its values once, as in L=1,2")
    varying = [name for name, values in grid.items() if len(values) > 1]
    if heat_map and (plot is None or len(varying) != 2):
        raise do.InputError("--heat-map needs --plot, and exactly two parameters with several values")
    file = None if _generator_named(source) else Path(source)
    maps = {f"layout={name}": Path(name) for name in grid.get("layout", []) if isinstance(name, str)}
    require_writable(model_files(file, reward_table, support) | maps, store=store, output=output, plot=plot)

    episodes = _first_episodes(Episodes(start, horizon, discount, stationary), grid)
    options: dict[str, Any] = {"tol": tol, "time_limit": time_limit, "tie_tol": tie_tol}
    is_for_samples = discount_of_samples(method, episodes)
    if is_for_samples:
        options["discount"] = discount
        episodes = episodes._replace(discount=None)
    make, own = _source(source, rewards, (columns, reward_table, outcome), encoding, episodes, grid)
    build = partial(_build_for_samples if is_for_samples else _build, make, own, structure, support, encoding)
    table = do.sweep(build, grid, method or "exact", store=store, workers=workers, **options)
    unsolved = table.status.isin([FAILED, NOT_APPLICABLE])
    if unsolved.all():  # An earlier run's files are worth more than this table.
        raise do.InputError(f"no row was solved; the first reason: {table.reason.iloc[0]}")

    try:
        if output is not None:
            do.export_table(table, output)
    finally:  # A full disk must not lose the result.
        _print(table, list(grid))
    if plot is None:
        return
    with figure_saved_to(plot) as (ax,):
        if heat_map:
            _heat_maps(ax, table[table.status != NOT_APPLICABLE], log)
        else:
            x = (varying or list(grid))[0]
            log_x = any(text.startswith(f"{x}=") and text.endswith(":log") for text in vary)
            do.plots.lines(table, x, log_x=log_x, log_y=log, ax=ax)


def _print(table: Any, parameters: list[str]) -> None:
    from del_opt.studies.savings import SAVING_BOUNDS

    savings = [name for name in SAVING_BOUNDS if name in table]
    print(do.export_table(table[[*parameters, *_PRINTED, *savings]]))
    print("Rewards:", "; ".join(filter(None, table.reward_model.unique())))
    remarks = list(filter(None, dict.fromkeys([*table.reason, *table.notes])))
    for remark in remarks[:_MOST_REMARKS]:
        print(f"- {remark}")
    if len(remarks) > _MOST_REMARKS:
        print(f"- and {len(remarks) - _MOST_REMARKS} more; --output writes each row's reason and notes")


def _heat_maps(first: Any, table: Any, log: bool) -> None:
    """A panel for each structure and method, in place of the Axes `first`."""
    from del_opt.plots.style import plain

    figure = first.figure
    panels = table.groupby(["structure", "method"], sort=False)
    first.remove()
    figure.set_figwidth(figure.get_figwidth() * len(panels))
    (axes,) = figure.subplots(1, len(panels), squeeze=False)
    for ax, (names, rows) in zip(axes, panels, strict=True):
        do.plots.heat_map(rows, log=log, ax=ax)
        ax.set_title(plain(", ".join(names)), pad=22)


def _axis(text: str) -> tuple[str, list[Any]]:
    name, _, values = text.partition("=")
    if name in _OF_TEXTS and not values.startswith("["):
        return name, [*values.split(",")]
    read = _spaced_values if ":" in values else _listed_values
    try:
        return name, read(values)
    except (ValueError, FloatingPointError):
        raise do.InputError(
            f"cannot read {text!r}: write NAME=1,2,4 or NAME=FIRST:LAST:COUNT or NAME=FIRST:LAST:COUNT:log"
        ) from None


def _listed_values(text: str) -> list[Any]:
    if "[" in text:
        return json.loads(f"[{text}]")
    return [_value(one) for one in text.split(",")]


def _spaced_values(text: str) -> list[Any]:
    """FIRST:LAST:COUNT, with or without :log. The values are integers if all are whole."""
    import numpy as np

    first, last, count, *scale = text.split(":")
    if scale not in ([], ["log"]) or not 0 < int(count) <= _MOST_VALUES:
        raise ValueError
    space = np.geomspace if scale else np.linspace
    with np.errstate(all="raise"):
        spaced = space(float(first), float(last), int(count))

    rounded = [float(f"{value:.12g}") for value in spaced]
    if all(value.is_integer() for value in rounded):
        return [int(value) for value in rounded]
    return rounded


def _value(text: str) -> bool | int | float:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    return int(text) if text.strip().lstrip("+-").isdigit() else float(text)


def _first_episodes(given: Episodes, grid: dict[str, list[Any]]) -> Episodes:
    """The options, with the first value of each that is an axis."""
    swept = {name: grid[name][0] for name in _OF_EPISODES if name in grid}
    for name in swept:
        if getattr(given, name) is not None:
            raise do.InputError(f"{name} is both an axis and an option; give it once")
    return given._replace(**swept)


def _generator_named(source: str) -> str | None:
    name = source.replace("-", "_")
    return name if name in _GENERATORS else None


def _source(
    source: str,
    rewards: str | None,
    reading: tuple[Any, Any, Any],
    encoding: str | None,
    episodes: Episodes,
    grid: dict[str, list[Any]],
) -> tuple[Callable[..., Model], list[str]]:
    """A function from parameters to a model, and the parameters that it takes. `reading` is for a file."""
    generator = _generator_named(source)
    make: Callable[..., Model]
    if generator is not None:
        asks_for_restarts = episodes.start is not None and episodes.horizon is None and episodes.discount is None
        if asks_for_restarts or any(option is not None for option in reading):
            raise do.InputError(
                "--columns, --reward-table, --start and --outcome apply to a file, and not to a generator; "
                "only with a horizon or a discount does --start apply to both"
            )
        make = partial(_generated, generator, reward_model(rewards), _maps(grid.get("layout", []), encoding), episodes)
        companion = _GENERATORS[generator]
        own = _arguments(generator)
        if companion is not None:
            own += _arguments(companion)
        lipschitz = generator in _WITH_LIPSCHITZ
    elif Path(source).exists():
        columns, reward_table, outcome = reading
        model = read_model(Path(source), rewards, columns, reward_table, episodes, outcome, encoding)

        def make() -> Model:
            return model

        own = []
        lipschitz = True
    else:
        raise do.InputError(f"{source!r} is neither a file nor a generator ({', '.join(_GENERATORS)})")

    known = dict.fromkeys([*own, *_LIPSCHITZ * lipschitz, *_OF_EPISODES])
    for name in grid:
        if name not in known:
            raise do.InputError(f"{source} has no parameter {name!r}; choose from {', '.join(known)}")
    return make, own


def _arguments(generator: str) -> list[str]:
    names = inspect.signature(getattr(do.generators, generator)).parameters
    return [name for name in names if name not in ("mdp", "reward_model")]


def _maps(layouts: list[Any], encoding: str | None) -> dict[str, str]:
    """The text of each file among the layouts. It is read at once, so that a missing one stops the command."""
    from del_opt.files.documents import read_text, reading

    texts = {}
    for name in (layout for layout in layouts if isinstance(layout, str)):
        with reading(name) as path:
            texts[name] = read_text(path, encoding)
    return texts


def _generated(generator: str, rewards: Any, maps: dict[str, str], episodes: Episodes, /, **point: Any) -> Model:
    from del_opt.converters import horizons

    if isinstance(point.get("layout"), str):
        point["layout"] = maps[point["layout"]]

    def call(name: str, *leading: Any) -> Any:
        arguments = {key: point[key] for key in _arguments(name) if key in point}
        return getattr(do.generators, name)(*leading, **arguments)

    mdp = call(generator)
    if rewards is not None:
        mdp = mdp.replace(reward_model=rewards)
    model = horizons.Episodes(*episodes).applied_to(mdp)
    companion = _GENERATORS[generator]
    if companion is None:
        return model, {}
    structures = call(companion, mdp) if generator == "smooth_random_mdp" else call(companion)
    return model, structures


def _build(
    make: Callable[..., Model],
    own: list[str],
    chosen: list[str] | None,
    support: Path | None,
    encoding: str | None,
    /,
    **point: Any,
) -> Model:
    from del_opt.converters import horizons

    mdp, carried = make(**{name: value for name, value in point.items() if name in own})
    structures = {name: named_structure(name, carried) for name in chosen or ["unstructured", *carried]}
    structures = all_with_support(structures, read_support(support, mdp, encoding))
    if swept := {name: point.pop(name) for name in _OF_EPISODES if name in point}:
        mdp = horizons.Episodes(**swept).applied_to(mdp)
    constants = {name: value for name, value in point.items() if name not in own}
    if not constants:
        return mdp, structures
    changed = {name: _with_constants(one, constants) for name, one in structures.items()}
    if all(changed[name] is one for name, one in structures.items()):
        raise do.InputError(
            f"{', '.join(constants)} changes a Lipschitz structure, but {', '.join(structures)} has none"
        )
    return mdp, changed


def _build_for_samples(*arguments: Any, **point: Any) -> Model:
    """`sweep` hands a point's discount to T*."""
    return _build(*arguments, **{name: value for name, value in point.items() if name != "discount"})


def _with_constants(structure: "do.Structure", constants: dict[str, Any]) -> "do.Structure":
    """The structure with these constants in each Lipschitz part; the same object if it has none."""
    parts = structure.as_parts()
    changed = tuple(
        dataclasses.replace(part, **constants) if isinstance(part, do.Lipschitz) else part for part in parts
    )
    return structure if changed == parts else reduce(and_, changed)
