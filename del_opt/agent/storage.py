"""A learner's progress as an NPZ archive of plain numbers."""

from collections import Counter
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, integer
from del_opt.agent.algorithm import Advice
from del_opt.agent.estimation.samples import Samples
from del_opt.agent.progress import Progress
from del_opt.agent.settings import Settings, settings_of
from del_opt.errors import InputError
from del_opt.files.archives import read_archive, write_archive
from del_opt.files.documents import FilePath, as_path, check_format, check_keys, reading
from del_opt.model.rewards import RewardModel, reward_model_from, reward_model_text

_FORMAT = "del_opt agent"
_VERSION = 1
_FUNCTION = "function"
_COUNTERS = ("t", "oracle_calls", "oracle_failures", "next_audit")
_TABLES = {
    "available": bool,
    "counts": np.int64,
    "reward_sums": np.float64,
    "optimal": bool,
    "quotas": np.float64,
    "borrowed": np.float64,
    "due_counts": np.int64,
}
_OTHERS = ("oracle", "settings", "reward_model", "moves", "policy", "outcomes", "memory", "state", "contradiction")


class Saved(NamedTuple):
    oracle: str
    settings: Settings
    reward_model: RewardModel
    available: Bools
    progress: Progress


def write(path: FilePath, saved: Saved) -> None:
    progress = saved.progress
    settings = {each.name: getattr(saved.settings, each.name) for each in fields(Settings)}
    memory = {str(name): np.asarray(value) for name, value in progress.memory.items()}
    if any(array.dtype.hasobject for array in memory.values()):
        raise InputError(
            "the oracle's `estimate.memory` must hold arrays of numbers only, or the agent cannot be saved"
        )
    if callable(settings["zeta"]):
        settings["zeta"] = _FUNCTION
    advice = {name: value for name, value in progress.advice._asdict().items() if name != "patience"}
    document = {
        "format": _FORMAT,
        "version": _VERSION,
        "oracle": saved.oracle,
        "settings": settings,
        "reward_model": reward_model_text(saved.reward_model),
        **{name: getattr(progress, name) for name in (*_COUNTERS, "policy", "state", "contradiction")},
        **progress.samples._asdict(),
        **advice,
        "available": saved.available,
        "outcomes": np.array([(*key, count) for key, count in progress.outcome_counts.items()], float).reshape(-1, 4),
        "memory": memory,
    }
    write_archive(as_path(path), document)


def read(path: FilePath, options: dict[str, Any]) -> Saved:
    """`options` change the saved settings."""
    with reading(path) as source:
        document = read_archive(source)
        check_format(document, _FORMAT, _VERSION)
        keys = ["format", "version", "enough", "due_step", *_COUNTERS, *_TABLES, *_OTHERS]
        check_keys(document, keys, what="the agent")
        check_keys(document["settings"], [each.name for each in fields(Settings)], what='"settings"')
        if document["settings"]["zeta"] == _FUNCTION and "zeta" not in options:
            raise InputError("the agent's zeta was a function, which no file holds; pass it again as zeta=...")
        settings = settings_of(Settings(), document["settings"] | options)
        progress = _progress(document, settings)
        model = reward_model_from(str(document["reward_model"]))
        return Saved(str(document["oracle"]), settings, model, progress.advice.available, progress)


def _progress(document: dict[str, Any], settings: Settings) -> Progress:
    """Compiled code reads these arrays with no bounds checks, so everything that it relies on is checked here."""

    def array(name: str, kind: Any, shape: tuple[int, ...]) -> np.ndarray:
        found = document[name]
        if not (isinstance(found, np.ndarray) and found.dtype == kind and found.shape == shape):
            raise InputError(f"{name!r} must be an array of {np.dtype(kind)} with the shape {shape}")
        return np.ascontiguousarray(found)

    shape = (*np.shape(document["available"]), 0, 0)[:2]  # two numbers, even from a damaged file
    n_states, n_actions = shape
    tables = {name: array(name, kind, shape) for name, kind in _TABLES.items()}
    moves = array("moves", np.float64, (n_states * n_actions, n_states))
    samples = Samples(tables.pop("counts"), tables.pop("reward_sums"), moves)
    due_step = integer(document["due_step"], '"due_step"', least=0)
    advice = Advice(enough=bool(document["enough"]), patience=settings.patience, due_step=due_step, **tables)
    policy = array("policy", np.int64, (n_states,))
    state = document["state"]
    outcomes = array("outcomes", np.float64, (*np.shape(document["outcomes"])[:1], 4))
    counters = {name: integer(document[name], repr(name), least=0) for name in _COUNTERS}
    playable = advice.available & advice.optimal & (np.isposinf(advice.quotas) | advice.enough)
    if not (
        playable.any(axis=1).all()
        and ((policy >= 0) & (policy < n_actions)).all()
        and (state is None or integer(state, '"state"', least=0) < n_states)
        and (moves >= 0).all()
        and np.array_equal(moves.sum(axis=1), samples.counts.ravel())
        and samples.counts.sum() == counters["t"] - 1
        and np.isfinite(samples.reward_sums).all()
        and ((outcomes[:, :2] >= 0) & (outcomes[:, :2] < moves.shape)).all()
        and isinstance(document["memory"], dict)
    ):
        raise InputError("the agent's counts and tables do not agree with each other: the file is damaged")
    seen = Counter({(int(pair), int(target), reward): int(count) for pair, target, reward, count in outcomes.tolist()})
    return Progress(
        samples,
        advice,
        policy,
        state=state,
        outcome_counts=seen,
        memory=document["memory"],
        contradiction=document["contradiction"],
        **counters,
    )
