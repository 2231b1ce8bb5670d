"""The command `samples`."""

from pathlib import Path
from typing import Annotated

import typer

import del_opt as do
from del_opt.cli.common import (
    STRUCTURE_HELP,
    ColumnsOption,
    EncodingOption,
    Episodes,
    ModelFile,
    OutcomeOption,
    RewardsOption,
    RewardTableOption,
    SupportOption,
    model_files,
    named_structure,
    read_model,
    read_support,
    with_support,
)
from del_opt.cli.constants import AsJson, Backend, Plot, Table, Tol
from del_opt.cli.outputs import require_writable, save_result

_TIME_LIMIT_HELP = (
    "How long the search may run; it then reports the bracket so far. Where transitions are not known, this replaces "
    "the default effort of a few seconds."
)


def samples(
    file: ModelFile,
    structure: Annotated[str, typer.Option("--structure", "-s", help=STRUCTURE_HELP)] = "unstructured",
    discount: Annotated[float | None, typer.Option(metavar="GAMMA", help="The discount. A bandit needs none.")] = None,
    sampling: Annotated[
        str, typer.Option(help="generative, for any pair at any time, or online, along one trajectory.")
    ] = "generative",
    risk: Annotated[
        float | None, typer.Option(metavar="P", help="Also bound the mean number of samples at this risk of error.")
    ] = None,
    rewards: RewardsOption = None,
    columns: ColumnsOption = None,
    reward_table: RewardTableOption = None,
    start: Annotated[
        str | None, typer.Option(metavar="STATE", help="Where play restarts after a row that is done.")
    ] = None,
    support: SupportOption = None,
    outcome: OutcomeOption = None,
    encoding: EncodingOption = None,
    tol: Tol = 1e-4,
    time_limit: Annotated[float | None, typer.Option(metavar="SECONDS", help=_TIME_LIMIT_HELP)] = None,
    backend: Backend = "highs",
    as_json: AsJson = False,
    table: Table = None,
    plot: Plot = None,
    certificate: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the evidence for `verify`.")] = None,
    programme: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the LP: .lp or .mps.")] = None,
) -> None:
    """Compute the sample complexity T* of naming the optimal policy, and each pair's share of the samples."""
    import json

    from del_opt.constants.samples.result import checked_risk

    outputs = {"table": table, "plot": plot, "certificate": certificate, "programme": programme}
    require_writable(model_files(file, reward_table, support), **outputs)
    risk = None if risk is None else checked_risk(risk)
    mdp, carried = read_model(
        file, rewards, columns, reward_table, Episodes(start, None, None, None), outcome, encoding
    )
    known = with_support(named_structure(structure, carried), read_support(support, mdp, encoding))
    result = do.sample_complexity(
        mdp,  # type: ignore[arg-type]
        known,
        discount=discount,
        sampling=sampling,
        tol=tol,
        time_limit=time_limit,
        backend=backend,
    )

    # The result comes first, so that a file that cannot be written does not lose it.
    at_risk = {} if risk is None else {"risk": risk, "least_samples": result.least_samples(risk)}
    print(json.dumps(result.to_dict() | at_risk, allow_nan=False) if as_json else result)
    if at_risk and not as_json:
        print(f"Samples    at least {_rounded_down(at_risk['least_samples'])} on average, at the risk {risk:g}")
    if carried and structure == "unstructured" and not as_json:
        print(f"Structures in the file, for --structure: {', '.join(carried)}")

    save_result(result, table=table, certificate=certificate, programme=programme, plot=plot)
    if result.status is do.Status.INTERRUPTED:
        raise typer.Exit(130)


def _rounded_down(value: float) -> str:
    from del_opt._support.digits import Bounds

    return Bounds(value, value).texts(7)[0]
