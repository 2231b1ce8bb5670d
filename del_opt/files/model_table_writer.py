"""Writing a model as a long CSV table."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, repeat
from pathlib import Path
from reprlib import repr as brief

import numpy as np

from del_opt._support.atomic import replacing
from del_opt.errors import InputError
from del_opt.files.cells import in_order, labels_from
from del_opt.files.dicts import needs_precision
from del_opt.files.doubtful_labels import doubts_about
from del_opt.files.model_tables import BETWEEN_NOTES, COLUMNS
from del_opt.files.table_versions import WITH_LITERAL_LABELS, WITH_OBSERVATIONS, as_text, could_run
from del_opt.model.labels import same_labels, spelling
from del_opt.model.mdp import MDP, outcome_columns
from del_opt.model.rewards import Bernoulli, reward_model_text
from del_opt.model.validation import Label


def write_model_table(path: Path, mdp: MDP) -> None:
    _require_readable("state", mdp.state_labels)
    _require_readable("action", mdp.action_labels)
    version = _least_version(mdp)
    written = as_text if version >= WITH_LITERAL_LABELS else _as_it_is
    settings = _settings(mdp, version, written)
    columns = _columns(mdp, written)
    optional = {"del_opt_observations": mdp.observations, "del_opt_rescaled": mdp._rescaled}
    headings = [*COLUMNS, *(heading for heading, held in optional.items() if held is not None), *settings]
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(headings)
        writer.writerows(zip(*columns, *settings.values(), strict=False))


def _least_version(mdp: MDP) -> int:
    observations = [] if mdp.observations is None else np.unique(mdp.observations).tolist()
    texts = chain(mdp.state_labels, mdp.action_labels, observations, mdp.notes[:1])
    in_doubt = doubts_about("state", mdp.state_labels) or doubts_about("action", mdp.action_labels)
    if in_doubt or mdp._rescaled is not None or any(map(could_run, texts)):
        return WITH_LITERAL_LABELS
    return 1 if mdp.observations is None else WITH_OBSERVATIONS


def _as_it_is(cell: object) -> object:
    return cell


def _settings(mdp: MDP, version: int, written: Callable[[object], object]) -> dict[str, Iterator[object]]:
    """An endless column for each setting that a reader would not assume."""
    settings: dict[str, Iterator[object]] = {}
    if mdp.reward_model != Bernoulli():
        settings["reward_model"] = repeat(reward_model_text(mdp.reward_model))
    if version > 1:
        settings["del_opt_version"] = repeat(version)
    if needs_precision(mdp):
        settings["del_opt_precision"] = repeat(mdp.precision)
    if mdp.row_error:
        settings["del_opt_row_error"] = repeat(mdp.row_error)
    if mdp.notes:
        settings["del_opt_notes"] = chain([written(BETWEEN_NOTES.join(mdp.notes))], repeat(""))
    return settings


def _columns(mdp: MDP, written: Callable[[object], object]) -> list[Iterable[object]]:
    """The cells under `COLUMNS` and the optional headings, sorted by state and then by action."""
    # Zero rows for the first state's unavailable actions put every action on record, in its place.
    absent = np.flatnonzero(~mdp.available[0])
    zeros = np.zeros_like(absent)
    zero_rows = (zeros, absent, zeros, zeros, zeros)
    columns = [np.concatenate(both) for both in zip(zero_rows, outcome_columns(mdp), strict=True)]
    states, actions, next_states, chances, rewards = columns

    order = np.lexsort((actions, states))
    state_labels = np.array(list(map(written, mdp.state_labels)), dtype=object)
    action_labels = np.array(list(map(written, mdp.action_labels)), dtype=object)
    cells: list[Iterable[object]] = [
        state_labels[states[order]],
        action_labels[actions[order]],
        state_labels[next_states[order]],
        chances[order].tolist(),
        rewards[order].tolist(),
    ]
    if mdp.observations is not None:
        _require_readable_observations(mdp.observations)
        cells.append(map(written, np.concatenate([mdp.observations[zeros], mdp.observations])[order].tolist()))
    if mdp._rescaled is not None:
        is_rescaled = np.isin(states * mdp.n_actions + actions, mdp._rescaled.pairs)
        cells.append(np.where(is_rescaled[order], repr(mdp._rescaled.precision), "").tolist())
    return cells


def _require_readable_observations(observations: np.ndarray) -> None:
    labels = np.unique(observations).tolist()
    texts = [str(label).strip() for label in labels]
    if labels_from(texts) != labels or not all(map(str.isprintable, texts)):
        raise InputError(
            f"a CSV table cannot keep the observations {brief(labels)}: it trims spaces, and reads whole numbers as "
            "integers. Save as .json or .npz."
        )


def _require_readable(kind: str, labels: Sequence[Label]) -> None:
    texts = [spelling(label).strip() for label in labels]
    printable = all(text and text.isprintable() for text in texts)
    if not (printable and same_labels(in_order(labels_from(texts)), labels)):
        raise InputError(
            f"a CSV table cannot keep the {kind} labels {brief(labels)}: it trims spaces, reads whole numbers as "
            "integers only if all labels are, and sorts numbers. Save as .json or .npz."
        )
