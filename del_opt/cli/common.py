"""Arguments and steps that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from operator import and_
from pathlib import Path
from typing import Annotated, Any

import typer

import del_opt as do
from del_opt.atomic import replacing

ModelFile = Annotated[Path, typer.Argument(metavar="FILE", help="A model: .json, .npz or .csv.")]
RewardsOption = Annotated[
    str | None,
    typer.Option(
        metavar="MODEL",
        help="In place of the file's reward model: bernoulli:LOW,HIGH, joint:LOW,HIGH or gaussian:SIGMA.",
    ),
]
STRUCTURE_HELP = (
    "A structure in the file, or unstructured, known-rewards, known-transitions, known-support or unimodal. "
    "Join several with & or +."
)
_PLAIN_STRUCTURES = {
    "unstructured": "Unstructured",
    "known-rewards": "KnownRewards",
    "known-transitions": "KnownTransitions",
    "known-support": "KnownSupport",
    "unimodal": "Unimodal",
}


def read_model(path: Path, rewards: str | None) -> tuple["do.MDP", dict[str, "do.Structure"]]:
    """The MDP in a file, and the structures that the file carries."""
    return do.load(path, reward_model=reward_model(rewards)), do.load_structures(path)


def reward_model(text: str | None) -> "do.Bernoulli | do.Joint | do.Gaussian | None":
    from del_opt.rewards import reward_model_from

    return None if text is None else reward_model_from(text)


def named_structure(text: str, carried: dict[str, "do.Structure"]) -> "do.Structure":
    """The structure that `text` names, given those of the model file."""
    if text in carried:
        return carried[text]
    known = {name: getattr(do, kind)() for name, kind in _PLAIN_STRUCTURES.items()} | carried
    parts = []
    for name in (part.strip() for part in text.replace("+", "&").split("&")):
        found = known.get(name) or known.get(name.lower().replace("_", "-"))
        if found is None:
            raise do.InputError(f"there is no structure {name!r} for this file; choose from {', '.join(known)}")
        parts.append(found)
    return reduce(and_, parts)


@contextmanager
def figure_saved_to(path: Path, panels: int = 1) -> Iterator[list[Any]]:
    """Gives a row of Axes to draw on, and then writes the figure."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.0 * panels, 4.2), layout="constrained")
    formats = figure.canvas.get_supported_filetypes()
    if path.suffix[1:].lower() not in formats:
        raise do.InputError(f"cannot save a plot as {path.name!r}; use a suffix such as .png, .pdf or .svg")
    yield list(figure.subplots(1, panels, squeeze=False)[0])
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=150)
