"""Arguments and steps that several commands share."""

import csv
from functools import reduce
from operator import and_
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

import del_opt as do

if TYPE_CHECKING:
    from del_opt.model.rewards import RewardModel

ModelFile = Annotated[Path, typer.Argument(metavar="FILE", help="A model: .json, .npz, .csv or .xlsx.")]
RewardsOption = Annotated[
    str | None,
    typer.Option(
        metavar="MODEL",
        help="In place of the file's reward model: bernoulli:LOW,HIGH, joint:LOW,HIGH, gaussian:SIGMA or poisson.",
    ),
]
ColumnsOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAMES",
        help="Which column of a table is which, as state=origin,next_state=goal; `cost=loss` is to be minimised, "
        "and `done=` ignores that one. With no header, each in turn, as state,action,next_state,probability,"
        "reward; `_` skips one.",
    ),
]
EncodingOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The encoding of text files that are not UTF-8, such as cp1252.")
]
RewardTableOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A table of rewards, in place of a reward column.")
]
StartOption = Annotated[
    str | None,
    typer.Option(
        metavar="STATE",
        help="Where an episode starts: a state, or a law as a=0.25,b=0.75. With no horizon and no discount, play "
        "restarts there after a row that is done, or a state that no action leaves.",
    ),
]
_HORIZON_HELP = "Play in episodes of this many steps, from --start."
HorizonOption = Annotated[int | None, typer.Option("--horizon", "--episode-length", metavar="H", help=_HORIZON_HELP)]
EpisodeLengthOption = Annotated[int | None, typer.Option(metavar="H", help=_HORIZON_HELP)]
DiscountOption = Annotated[float | None, typer.Option(metavar="GAMMA", help="Discount rewards, from --start.")]
StationaryOption = Annotated[
    bool | None,
    typer.Option(
        "--stationary/--separate-stages",
        help="Whether the learner knows that all stages of an episode share their laws. By default it does not.",
        show_default=False,
    ),
]
SupportOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="A table of the moves that may exist: state, action, next_state. It is known besides each structure.",
    ),
]
OutcomeOption = Annotated[
    str | None,
    typer.Option(metavar="VALUE", help="The model to read, if a column such as idoutcome tells several apart."),
]
STRUCTURE_HELP = (
    "A structure in the file, or unstructured, known-rewards, known-transitions, known-support or unimodal. "
    "Join several with & or +."
)
STUDY_METHOD_HELP = "For T* in place of K: generative or online, with --discount and no --start."
METHOD_HELP = "exact, the upper estimates envelope and pinsker, or partial: a fast lower bound that ignores travel."
_TIME_LIMIT_HELP = (
    "How long each exact search may run; it then reports the bracket so far. Where optimal play leaves some states "
    "behind, this replaces the default effort of a few seconds, so a longer time gives a narrower bracket."
)
TimeLimit = Annotated[float | None, typer.Option(metavar="SECONDS", help=_TIME_LIMIT_HELP)]
TieTol = Annotated[float | None, typer.Option(help="Gaps at or below this are ties.")]
_PLAIN_STRUCTURES = {
    "unstructured": "Unstructured",
    "known-rewards": "KnownRewards",
    "known-transitions": "KnownTransitions",
    "known-support": "KnownSupport",
    "unimodal": "Unimodal",
}


class Episodes(NamedTuple):
    """The options that `load` takes under these names."""

    start: str | None
    horizon: int | None
    discount: float | None
    stationary: bool | None


def discount_of_samples(methods: list[str] | None, episodes: Episodes) -> bool:
    """Whether --discount is that of T*, and so makes no episodes."""
    from del_opt.constants.claims import SAMPLINGS

    return bool(set(methods or ()) & set(SAMPLINGS)) and episodes.start is None


def model_files(model: Path | None, reward_table: Path | None, support: Path | None) -> dict[str, Path | None]:
    """The files that a command reads, by what messages call them."""
    return {"the model": model, "--reward-table": reward_table, "--support": support}


def read_model(
    path: Path,
    rewards: str | None,
    columns: str | None,
    reward_table: Path | None,
    episodes: Episodes,
    outcome: str | None,
    encoding: str | None,
) -> tuple["do.MDP | do.Episodic", dict[str, "do.Structure"]]:
    """The model in a file, and the structures that the file carries. The arguments are the options of those names."""
    model = do.load(
        path,
        columns=_columns(columns),
        reward_model=reward_model(rewards),
        rewards=reward_table,
        outcome=outcome,
        encoding=encoding,
        **episodes._asdict(),
    )
    carried = do.load_structures(path, encoding=encoding)
    if episodes.start is not None and carried and isinstance(model, do.MDP):
        raise do.InputError("--start drops states, so the file's structures would no longer fit; use restart in Python")
    return model, carried


def read_support(path: Path | None, model: "do.MDP | do.Episodic", encoding: str | None) -> "do.Support | None":
    if path is None:
        return None
    from del_opt.episodic.problem import base_of
    from del_opt.files import supports

    return supports.read_support(path, base_of(model), encoding)


def with_support(structure: "do.Structure", support: "do.Support | None") -> "do.Structure":
    if support is None:
        return structure
    return support if structure == do.Unstructured() else structure & support


def all_with_support(structures: dict[str, "do.Structure"], support: "do.Support | None") -> dict[str, "do.Structure"]:
    """Each of the structures with the support, under a name that says so."""
    if support is None:
        return structures
    return {
        "support" if structure == do.Unstructured() else f"{name} & support": with_support(structure, support)
        for name, structure in structures.items()
    }


def _columns(text: str | None) -> dict[str, str | None] | list[str] | None:
    if text is None:
        return None
    cells = next(csv.reader([text]), [""])  # a heading with a comma can be put in quotes
    if not any("=" in cell for cell in cells):
        return [cell.strip() for cell in cells]

    columns: dict[str, str | None] = {}
    for cell in cells:
        ours, sign, theirs = cell.partition("=")
        if not sign or ours.strip() in columns:
            raise do.InputError(
                f"--columns takes OURS=THEIRS,... with each name once, or our names in turn, not {text!r}"
            )
        columns[ours.strip()] = theirs.strip() or None
    return columns


def reward_model(text: str | None) -> "RewardModel | None":
    from del_opt.model.rewards import reward_model_from

    return None if text is None else reward_model_from(text)


def named_structure(text: str, carried: dict[str, "do.Structure"]) -> "do.Structure":
    """The structure that `text` names, given those of the model file."""
    if text in carried:
        return carried[text]
    known = {name: getattr(do, kind)() for name, kind in _PLAIN_STRUCTURES.items()} | carried
    parts = []
    for part in text.replace("+", "&").split("&"):
        name = part.strip()
        found = known.get(name) or known.get(name.lower().replace("_", "-"))
        if found is None:
            raise do.InputError(f"there is no structure {name!r} for this file; choose from {', '.join(known)}")
        parts.append(found)
    return reduce(and_, parts)
