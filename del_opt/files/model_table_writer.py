"""Writing a model as a long CSV table."""

import csv
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from pathlib import Path
from reprlib import repr as brief

import numpy as np

from del_opt._support.atomic import replacing
from del_opt.errors import InputError
from del_opt.files.cells import in_order, labels_from
from del_opt.files.dicts import needs_precision
from del_opt.files.model_tables import BETWEEN_NOTES, COLUMNS
from del_opt.model.labels import same_labels, spelling
from del_opt.model.mdp import MDP, outcome_columns
from del_opt.model.rewards import Bernoulli, reward_model_text
from del_opt.model.validation import Label


def write_model_table(path: Path, mdp: MDP) -> None:
    for kind, labels in (("state", mdp.state_labels), ("action", mdp.action_labels)):
        _require_readable(kind, labels)
    settings: dict[str, Iterator[object]] = {}
    if mdp.reward_model != Bernoulli():
        settings["reward_model"] = repeat(reward_model_text(mdp.reward_model))
    if needs_precision(mdp):
        settings["del_opt_precision"] = repeat(mdp.precision)
    if mdp.row_error:
        settings["del_opt_row_error"] = repeat(mdp.row_error)
    if mdp.notes:
        settings["del_opt_notes"] = chain([BETWEEN_NOTES.join(mdp.notes)], repeat(""))
    # Zero rows for the first state's unavailable actions put every action on record, in its place.
    absent = np.flatnonzero(~mdp.available[0])
    nothing = np.zeros_like(absent)
    columns = [
        np.concatenate(both)
        for both in zip((nothing, absent, nothing, nothing, nothing), outcome_columns(mdp), strict=True)
    ]
    order = np.lexsort((columns[1], columns[0]))
    states, actions, next_states, chances, rewards = (column[order] for column in columns)
    state_labels, action_labels = (np.array(labels, dtype=object) for labels in (mdp.state_labels, mdp.action_labels))
    cells = state_labels[states], action_labels[actions], state_labels[next_states], chances.tolist(), rewards.tolist()
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow([*COLUMNS, *settings])
        writer.writerows(zip(*cells, *settings.values(), strict=False))


def _require_readable(kind: str, labels: Sequence[Label]) -> None:
    texts = [spelling(label).strip() for label in labels]
    if not all(text and text.isprintable() for text in texts) or not same_labels(
        in_order(labels_from([texts])[0]), labels
    ):
        raise InputError(
            f"a CSV table cannot keep the {kind} labels {brief(labels)}: it trims spaces, reads whole numbers as "
            "integers only if all labels are, and sorts numbers. Save as .json or .npz."
        )
