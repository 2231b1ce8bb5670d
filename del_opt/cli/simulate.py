"""The `simulate` command."""

import json
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import del_opt as do
from del_opt.cli.common import (
    STRUCTURE_HELP,
    ColumnsOption,
    DiscountOption,
    EncodingOption,
    EpisodeLengthOption,
    Episodes,
    ModelFile,
    OutcomeOption,
    RewardsOption,
    RewardTableOption,
    StartOption,
    StationaryOption,
    SupportOption,
    all_with_support,
    model_files,
    named_structure,
    read_model,
    read_support,
)
from del_opt.cli.outputs import figure_saved_to, json_records, require_writable

# Where exploring means travelling, a full search takes longer than most simulations.
_SECONDS_FOR_A_LINE = 1.0


def simulate(
    file: ModelFile,
    structure: Annotated[
        list[str] | None, typer.Option(help=f"{STRUCTURE_HELP} Repeat it to compare agents. By default, unstructured.")
    ] = None,
    method: Annotated[
        str | None, typer.Option(help="exact, envelope or pinsker. By default, envelope for a Lipschitz structure.")
    ] = None,
    preset: Annotated[
        str, typer.Option(help="practical, paper (Algorithm S1) or experiment (section B).")
    ] = "practical",
    horizon: Annotated[int, typer.Option(help="Steps in each run; for an episode's, see --episode-length.")] = 50_000,
    seeds: Annotated[int, typer.Option(help="Runs of each agent.")] = 10,
    seed: Annotated[int, typer.Option(help="The first seed.")] = 0,
    gamma: Annotated[float | None, typer.Option(help="γ, in place of the preset's.")] = None,
    zeta: Annotated[float | None, typer.Option(help="A constant ζ, in place of the preset's.")] = None,
    literal: Annotated[bool, typer.Option("--literal", help="Plan and solve at every step.")] = False,
    rewards: RewardsOption = None,
    columns: ColumnsOption = None,
    reward_table: RewardTableOption = None,
    start: StartOption = None,
    episode_length: EpisodeLengthOption = None,
    discount: DiscountOption = None,
    stationary: StationaryOption = None,
    support: SupportOption = None,
    outcome: OutcomeOption = None,
    encoding: EncodingOption = None,
    workers: Annotated[int, typer.Option(help="Processes; -1 uses every core.")] = 1,
    output: Annotated[Path | None, typer.Option(help="Write every run's regret curve: .csv, .md or .tex.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw the regret, and the first agent's visits against η*.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
    time_limit: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="How long the search for each constant may run. Where optimal play leaves some states behind, the "
            f"default is {_SECONDS_FOR_A_LINE:g}, and a longer time gives a narrower bracket.",
        ),
    ] = None,
) -> None:
    """Run DEL on a model, and compare its regret with the regret constant."""
    from del_opt._support.arrays import integer
    from del_opt.episodic import posed

    require_writable(model_files(file, reward_table, support), output=output, plot=plot)
    episodes = Episodes(start, episode_length, discount, stationary)
    model, carried = read_model(file, rewards, columns, reward_table, episodes, outcome, encoding)
    named = {text: named_structure(text, carried) for text in structure or ["unstructured"]}
    overrides = {"gamma": gamma, "zeta": zeta}
    options: dict[str, Any] = {name: value for name, value in overrides.items() if value is not None}

    agents = {}
    constants = {}
    for text, stated in all_with_support(named, read_support(support, model, encoding)).items():
        mdp, known = posed(model, stated)
        chosen = method or _default_method(known)
        name = f"{text}, {chosen}"
        oracle = do.Oracle(known, chosen)
        agents[name] = do.DEL(mdp.n_states, mdp.n_actions, oracle, preset, literal=literal, **options)
        constants[name] = _constant(mdp, known, chosen, time_limit)

    listed = range(seed, seed + integer(seeds, "--seeds"))
    result = do.experiment(model, agents, horizon, listed, workers=workers)

    try:
        if output is not None:
            do.export_table(result.curves(), output)
    finally:  # A full disk must not lose the result.
        _report(result, constants, f"{horizon:,} steps, preset {preset}, rewards {mdp.reward_model}", as_json)
    if plot:
        first = next(iter(agents))
        with figure_saved_to(plot, 2) as axes:
            _draw(axes, result, first, constants[first], agents[first].settings.gamma)


def _default_method(structure: "do.Structure") -> str:
    """The envelope, where it saves the agent a search."""
    return "envelope" if "envelope" in structure.methods and not structure.splits else "exact"


def _draw(axes: list[Any], result: Any, name: str, constant: "do.RegretConstant | None", gamma: float) -> None:
    """Every agent's regret, and the visits of the agent `name` if it has a constant."""
    from del_opt.plots.style import plain

    regret_ax, visits_ax = axes
    do.plots.regret(result, constant, gamma=gamma, ax=regret_ax)
    if constant is None:
        visits_ax.remove()
        return
    own_runs = replace(result, runs={name: result.runs[name]})
    do.plots.visits(own_runs, constant, gamma=gamma, ax=visits_ax)
    regret_ax.set_title(plain(f"K is that of {name}"), fontsize="medium")


def _constant(
    mdp: "do.MDP", structure: "do.Structure", method: str, time_limit: float | None
) -> "do.RegretConstant | None":
    """None, with a warning, if the MDP is not in the structure: an agent that is misled is still worth running."""
    if time_limit is None and do.diagnose(mdp).left_out:
        time_limit = _SECONDS_FOR_A_LINE
    try:
        found = do.regret_constant(mdp, structure, method, tol=1e-3, time_limit=time_limit)
    except do.StructureError as error:
        warnings.warn(f"There is no regret constant to compare with: {error}", do.DelOptWarning, stacklevel=1)
        return None
    if found.status is do.Status.INTERRUPTED:
        raise KeyboardInterrupt
    return found


def _report(result: Any, constants: dict[str, "do.RegretConstant | None"], title: str, as_json: bool) -> None:
    from del_opt.constants.figures import Answer

    answers = [None if found is None else Answer.of_result(found) for found in constants.values()]
    summary = result.summary()
    for name in ("value", "kind", "lower", "upper"):
        summary[name] = [getattr(answer, name, None) for answer in answers]
    if as_json:
        agents = json_records(summary.rename(columns={"value": "constant"}))
        document = {"format": "del_opt simulation", "version": 1, "agents": agents}
        print(json.dumps(document | {"phases": json_records(result.phases())}, indent=2, allow_nan=False))
        return
    summary["constant"] = [getattr(answer, "shown", None) for answer in answers]
    shown = ["agent", "runs", "pseudo_regret", "standard_error", "percentile_95", "constant", "kind", "oracle_failures"]
    print(title, do.export_table(summary[shown], digits=4), sep="\n\n")
    print(do.export_table(result.phases()), end="")
