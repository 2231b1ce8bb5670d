"""Loading and saving models: JSON, NPZ or a long table, by the file's suffix."""

from collections.abc import Mapping
from pathlib import Path
from reprlib import repr as brief
from typing import TYPE_CHECKING, Any

from del_opt.converters.horizons import Episodes
from del_opt.episodic.problem import Episodic, base_of
from del_opt.errors import InputError
from del_opt.files.archives import read_archive, write_archive
from del_opt.files.columns import Columns
from del_opt.files.dicts import (
    MODEL_KEYS,
    episode_fields,
    episodic_from_dict,
    mdp_fields,
    mdp_from_dict,
    structure_fields,
    structure_from_dict,
)
from del_opt.files.documents import (
    FilePath,
    as_path,
    check_format,
    check_keys,
    located,
    parse_json,
    read_text,
    reading,
    write_json,
)
from del_opt.model.alignment import is_labelled
from del_opt.model.mdp import MDP, require_mdp
from del_opt.model.rewards import RewardModel
from del_opt.structures.base import Structure

if TYPE_CHECKING:
    import pandas as pd

_FORMAT = "del_opt.model"
_VERSION = 4
_FILE_KEYS = ("format", "version", "description", "structures", "episodes")
_MISPLACED_KEYS = {
    **dict.fromkeys(("cost", "costs"), 'give minus the costs as "rewards", with their range in "reward_model"'),
    **dict.fromkeys(
        ("discount", "gamma", "beta", "horizon", "start", "terminal"),
        'it belongs in "episodes", as in "episodes": {"discount": 0.9, "start": 0}',
    ),
}
_KINDS = {".json": "json", ".npz": "npz", ".csv": "table", ".tsv": "table", ".txt": "table", ".xlsx": "table"}


def load(
    path: "FilePath | pd.DataFrame",
    *,
    reward_model: RewardModel | None = None,
    columns: Columns = None,
    rewards: "FilePath | pd.DataFrame | pd.Series | None" = None,
    start: Any = None,
    outcome: Any = None,
    horizon: int | None = None,
    discount: float | None = None,
    stationary: bool | None = None,
    encoding: str | None = None,
) -> Any:
    """Return the MDP in a .json or .npz file, or in a long table: .csv, .tsv, .txt, .xlsx or a DataFrame.

    A table has a row for each state, action, next_state, probability and reward, under these or other common names.
    A column `cost` in place of `reward` is minimised. Any other column that could change the answer is refused.
    It returns an `Episodic` if the file holds one, or if a `horizon` or a `discount` is given.

    Args:
        reward_model: in place of the file's own. For a table of costs, its range is that of the costs.
        columns: from our names to the table's, as {"state": "origin"} or {"cost": "loss"}; {heading: None} ignores
            a column. For a table with no header, a list of our names in the order of its columns, with "_" for any
            other.
        rewards: a table of rewards or costs by state, by pair or by transition, in place of a reward column.
        start: the state, or {state: probability}, at which an episode restarts. Episodes end at the rows that a
            `done` column marks or, with none, at the states that no action leaves; see `restart`.
        outcome: which model to read, if a column such as `idoutcome` tells several apart.
        horizon, discount, stationary: as in `Episodic`, and with `start` in place of the file's own. A table's rows
            that are `done`, and its states that have no rows, then lead to terminal states.
        encoding: that of a text file which is not UTF-8, such as "cp1252" or "utf-16".
    """
    episodes = Episodes(start, horizon, discount, stationary)
    if is_labelled(path) or _KINDS.get(as_path(path).suffix.lower()) == "table":
        from del_opt.files.model_tables import read_model_table  # only tables need pandas

        return read_model_table(path, reward_model, columns, rewards, episodes, outcome, encoding)
    with reading(path) as source:
        document = _read_document(source, encoding)
        if any(option is not None for option in (columns, rewards, outcome)):
            raise InputError("columns, a table of rewards and outcome apply only to a model that is a table")
        _structures_in(document)  # a fault anywhere in the file is reported at once
        mdp = mdp_from_dict({key: document.get(key) for key in MODEL_KEYS}, reward_model=reward_model)
        described = document.get("episodes")
        if described is None:
            return episodes.applied_to(mdp)
        return episodes.applied_to(episodic_from_dict(described, mdp, was_saved="format" in document))


def load_structures(path: FilePath, *, encoding: str | None = None) -> dict[str, Structure]:
    """Return a dict of the structures that a model file carries, by name. A table carries none."""
    with reading(path) as source:
        return {} if _kind(source) == "table" else _structures_in(_read_document(source, encoding))


def save(mdp: MDP | Episodic, path: FilePath, *, structures: Mapping[str, Structure] | None = None) -> None:
    """Write `mdp`, and any named `structures`, atomically to a .json, .npz or .csv file, and return None.

    What the format cannot keep is refused.
    """
    base = base_of(mdp)
    require_mdp(base)
    target = as_path(path)
    structures = {} if structures is None else structures
    if not isinstance(structures, Mapping) or not all(isinstance(name, str) for name in structures):
        raise InputError(f'structures must be a dict by name, such as {{"tied": Tied(...)}}, not {brief(structures)}')
    if target.suffix.lower() not in (".json", ".npz", ".csv"):
        raise InputError(f"cannot save as {target.name!r}: use the suffix .json, .npz or .csv")

    if _kind(target) == "table":
        if structures:
            raise InputError("a CSV table cannot carry structures; save as .json or .npz")
        if isinstance(mdp, Episodic):
            raise InputError("a CSV table cannot carry a horizon or a discount; save as .json or .npz, or save `.mdp`")
        from del_opt.files.model_table_writer import write_model_table

        write_model_table(target, mdp)
        return

    document: dict[str, Any] = {"format": _FORMAT, "version": _VERSION}
    if isinstance(mdp, Episodic):
        document["episodes"] = episode_fields(mdp)
    if structures:
        document["structures"] = {name: structure_fields(structure) for name, structure in structures.items()}
    write = write_json if _kind(target) == "json" else write_archive
    write(target, document | mdp_fields(base))


def _kind(path: Path) -> str:
    if path.suffix.lower() not in _KINDS:
        raise InputError(
            f"a model file ends in {', '.join(_KINDS)}; from another spreadsheet, save as CSV UTF-8, "
            "and pass the arrays of a .mat file to from_mdptoolbox"
        )
    return _KINDS[path.suffix.lower()]


def _read_document(path: Path, encoding: str | None) -> dict[str, Any]:
    document = read_archive(path) if _kind(path) == "npz" else parse_json(read_text(path, encoding), allow_nan=True)
    check_format({"format": _FORMAT, "version": _VERSION} | document, _FORMAT, _VERSION)
    for key in document.keys() & _MISPLACED_KEYS:
        raise InputError(f"the model has the unknown key {key!r}; {_MISPLACED_KEYS[key]}")
    check_keys(document, (), (*MODEL_KEYS, *_FILE_KEYS), what="the model")
    return document


def _structures_in(document: dict[str, Any]) -> dict[str, Structure]:
    described = document.get("structures")
    if not isinstance(described, dict | None):
        raise InputError(f'"structures" must be an object of structures by name, not {brief(described)}')
    found = {}
    for name, description in (described or {}).items():
        with located(f"the structure {name!r}"):
            found[name] = structure_from_dict(description)
    return found
