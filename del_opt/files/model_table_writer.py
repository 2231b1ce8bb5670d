"""Writing a model as a long CSV table."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from pathlib import Path
from reprlib import repr as brief

import numpy as np
import pandas as pd

from del_opt._support.atomic import replacing
from del_opt.errors import InputError
from del_opt.files.cells import in_order, labels_from
from del_opt.files.dicts import needs_precision
from del_opt.files.doubtful_labels import doubts_about
from del_opt.files.model_tables import BETWEEN_NOTES, COLUMNS
from del_opt.files.table_versions import LITERAL, VERSION, with_apostrophe
from del_opt.model.labels import same_labels, spelling
from del_opt.model.mdp import MDP, outcome_columns
from del_opt.model.rewards import Bernoulli, reward_model_text
from del_opt.model.validation import Label

_NEEDS_QUOTES = re.compile(r'[",\n\r]')


def write_model_table(path: Path, mdp: MDP) -> None:
    _require_readable("state", mdp.state_labels)
    _require_readable("action", mdp.action_labels)
    columns = _outcomes(mdp) | _settings(mdp)
    # Both csv.writer and DataFrame.to_csv take several times as long as this join.
    rows = map(",".join, chain([columns.keys()], zip(*columns.values(), strict=False)))
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as stream:
        stream.writelines(f"{row}\n" for row in rows)


def _settings(mdp: MDP) -> dict[str, Iterable[str]]:
    """An endless column for each setting that a reader would not assume, and for the version."""
    settings: dict[str, Iterable[str]] = {}
    if mdp.reward_model != Bernoulli():
        settings["reward_model"] = repeat(_cell(reward_model_text(mdp.reward_model)))
    if doubts_about("state", mdp.state_labels) or doubts_about("action", mdp.action_labels):
        settings["del_opt_labels"] = repeat(LITERAL)
    if needs_precision(mdp):
        settings["del_opt_precision"] = repeat(str(mdp.precision))
    if mdp.row_error:
        settings["del_opt_row_error"] = repeat(str(mdp.row_error))
    if mdp._is_restarted:
        settings["del_opt_restarted"] = repeat("1")
    if mdp.notes:
        settings["del_opt_notes"] = chain([_cell(BETWEEN_NOTES.join(mdp.notes))], repeat(""))
    # With the version last, a file that is cut off in any other cell has a short row.
    return settings | {"del_opt_version": repeat(str(VERSION))}


def _outcomes(mdp: MDP) -> dict[str, Iterable[str]]:
    """The columns that have a cell for each outcome, sorted by state and then by action."""
    # Zero rows for the first state's unavailable actions put every action on record, in its place.
    absent = np.flatnonzero(~mdp.available[0])
    zeros = np.zeros_like(absent)
    zero_rows = (zeros, absent, zeros, zeros, zeros)
    unsorted = [np.concatenate(both) for both in zip(zero_rows, outcome_columns(mdp), strict=True)]
    order = np.lexsort((unsorted[1], unsorted[0]))
    states, actions, next_states, probabilities, rewards = (column[order] for column in unsorted)

    state_cells = np.array(list(map(_cell, mdp.state_labels)), dtype=object)
    action_cells = np.array(list(map(_cell, mdp.action_labels)), dtype=object)
    labels = (state_cells[states], action_cells[actions], state_cells[next_states])
    columns = dict(zip(COLUMNS, (*labels, _printed(probabilities), _printed(rewards)), strict=True))
    if mdp.observations is not None:
        _require_readable_observations(mdp.observations)
        observations = np.concatenate([mdp.observations[zeros], mdp.observations])[order]
        columns["del_opt_observations"] = list(map(_cell, observations.tolist()))
    if mdp._rescaled is not None:
        is_rescaled = np.isin(states * mdp.n_actions + actions, mdp._rescaled.pairs)
        columns["del_opt_rescaled"] = np.where(is_rescaled, repr(mdp._rescaled.precision), "").tolist()
    return columns


def _printed(values: np.ndarray) -> np.ndarray:
    """Printing a float is slow, so each distinct one is printed once. Its bits tell 0.0 from -0.0."""
    codes, bits = pd.factorize(values.view(np.int64))
    return np.array(list(map(repr, bits.view(np.float64).tolist())), dtype=object)[codes]


def _cell(value: object) -> str:
    if not isinstance(value, str):
        return str(value)
    text = with_apostrophe(value)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _require_readable_observations(observations: np.ndarray) -> None:
    labels = np.unique(observations).tolist()
    texts = [str(label).strip() for label in labels]
    if labels_from(texts) != labels or not all(map(str.isprintable, texts)):
        raise InputError(
            f"a CSV table cannot keep the observations {brief(labels)}: it trims spaces, and reads whole numbers as "
            "integers. Save as .json or .npz."
        )


def _require_readable(kind: str, labels: Sequence[Label]) -> None:
    if labels == range(len(labels)):
        return
    texts = [spelling(label).strip() for label in labels]
    printable = all(text and text.isprintable() for text in texts)
    if not (printable and same_labels(in_order(labels_from(texts)), labels)):
        raise InputError(
            f"a CSV table cannot keep the {kind} labels {brief(labels)}: it trims spaces, reads whole numbers as "
            "integers only if all labels are, and sorts numbers. Save as .json or .npz."
        )
