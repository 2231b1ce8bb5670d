"""A learner's progress as an NPZ archive of plain numbers."""

from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, integer, number, totals_by
from del_opt.agent.algorithm import Allocation
from del_opt.agent.estimation.counts import END, SeenOutcomes, Statistics
from del_opt.agent.progress import Progress
from del_opt.agent.settings import Settings, settings_of
from del_opt.agent.travel.confidence import Confidence
from del_opt.agent.travel.epochs import Epoch
from del_opt.agent.travel.excursions import Excursions
from del_opt.agent.travel.optimistic_laws import NOWHERE
from del_opt.agent.travel.policy_iteration import OptimisticPlan
from del_opt.agent.travel.rounds import Round
from del_opt.errors import InputError
from del_opt.files.archives import read_archive, write_archive
from del_opt.files.documents import FilePath, as_path, check_format, check_keys, reading
from del_opt.model.rewards import RewardModel, reward_model_from, reward_model_text

_FORMAT = "del_opt agent"
_VERSION = 4
_FUNCTION = "function"
_COUNTERS = ("oracle_calls", "oracle_failures", "next_audit")
_TABLES = {
    "available": bool,
    "counts": np.int64,
    "reward_sums": np.float64,
    "optimal": bool,
    "quotas": np.float64,
    "borrowed": np.float64,
    "due_counts": np.int64,
}
_OTHERS = ("t", "oracle", "settings", "reward_model", "policy", "outcomes", "memory", "state", "contradiction")
# The fields of an epoch whose keys in a file differ from their names.
_EPOCH_KEYS = {
    "bias": "potential",
    "best_successors": "tops",
    "certainty": "quiet",
    "rare_exits": "odd_doors",
}
_SINCE_VERSION_2 = ("course", "is_on_course", "sights")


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
    allocation = progress.allocation._asdict()
    del allocation["patience"]
    document = {
        "format": _FORMAT,
        "version": _VERSION,
        "oracle": saved.oracle,
        "settings": settings,
        "reward_model": reward_model_text(saved.reward_model),
        **{name: getattr(progress, name) for name in ("t", *_COUNTERS, "policy", "state", "contradiction")},
        "counts": progress.stats.counts.astype(np.int64),
        "reward_sums": progress.stats.reward_sums,
        **allocation,
        "available": saved.available,
        "outcomes": np.column_stack(progress.stats.seen),
        "sights": progress.observations,
        "course": None if progress.epoch is None else _epoch_document(progress.epoch),
        "is_on_course": progress.is_optimistic,
        "round": None if progress.round is None else _round_document(progress.round),
        "memory": memory,
    }
    write_archive(as_path(path), document)


def read(path: FilePath, options: dict[str, Any]) -> Saved:
    """`options` change the saved settings."""
    with reading(path) as source:
        document = read_archive(source)
        check_format(document, _FORMAT, _VERSION)
        keys = ["format", "version", "enough", "due_step", *_COUNTERS, *_TABLES, *_OTHERS]
        if document["version"] == 1:
            check_keys(document, [*keys, "moves"], what="the agent")
            document = _from_version_1(document)
        if document["version"] <= 2:
            check_keys(document, [*keys, *_SINCE_VERSION_2, "trips"], what="the agent")
            document = _from_version_2(document)
        if document["version"] <= 3:
            check_keys(document, [*keys, *_SINCE_VERSION_2, "destinations"], what="the agent")
            document = _from_version_3(document)
        check_keys(document, [*keys, *_SINCE_VERSION_2, "destinations", "round"], what="the agent")
        check_keys(document["settings"], [each.name for each in fields(Settings)], what='"settings"')
        if document["settings"]["zeta"] == _FUNCTION and "zeta" not in options:
            raise InputError("the agent's zeta was a function, which no file holds; pass it again as zeta=...")
        settings = settings_of(Settings(), document["settings"] | options)
        progress = _progress(document, settings)
        model = reward_model_from(str(document["reward_model"]))
        return Saved(str(document["oracle"]), settings, model, progress.allocation.available, progress)


def _epoch_document(epoch: Epoch) -> dict[str, Any]:
    parts = epoch._asdict()
    flat = {**parts.pop("plan")._asdict(), **parts.pop("confidence")._asdict(), **parts}
    return {_EPOCH_KEYS.get(name, name): value for name, value in flat.items()}


def _round_document(present: Round) -> dict[str, Any]:
    return {"start": present.start, **present.excursions._asdict()}


def _from_version_1(document: dict[str, Any]) -> dict[str, Any]:
    """It had dense moves, and joint outcomes apart. The preset that was "practical" then did not travel yet."""
    n_states, n_actions = _shape_of(document)
    moves = _array(document, "moves", np.float64, (n_states * n_actions, n_states))
    joint = _array(document, "outcomes", np.float64, (*np.shape(document["outcomes"])[:1], 4))
    pairs, next_states = np.nonzero(moves)
    plain = np.column_stack([pairs, next_states, np.zeros(len(pairs)), moves[pairs, next_states]])
    settings = document["settings"]
    if isinstance(settings, dict):
        settings = settings | {"travel": settings.get("threshold") == "share"}
    added: dict[str, Any] = {"trips": None, "course": None, "is_on_course": False, "sights": []}
    changed = {"outcomes": np.insert(joint if len(joint) else plain, 3, 0.0, axis=1), "settings": settings}
    return {name: value for name, value in document.items() if name != "moves"} | added | changed


def _from_version_2(document: dict[str, Any]) -> dict[str, Any]:
    """It had an action for each trip, and optimism by state. A trip is planned again at the next solve."""
    course = document["course"]
    if isinstance(course, dict):
        course = {name: value for name, value in course.items() if name != "hopeful"}
        course |= {"is_optimistic": True}
    changed = {"course": course, "destinations": np.zeros(0, np.int64)}
    return {name: value for name, value in document.items() if name != "trips"} | changed


def _from_version_3(document: dict[str, Any]) -> dict[str, Any]:
    """It had no rounds. If one is due, it starts at the next solve."""
    course = document["course"]
    if isinstance(course, dict):
        course = {name: value for name, value in course.items() if name != "least_evidence"}
        course |= {"counted": 1.0, "radii": np.zeros(np.size(document["available"]))}
    return document | {"course": course, "round": None}


def _shape_of(document: dict[str, Any]) -> tuple[int, ...]:
    """Two numbers, even from a damaged file."""
    return (*np.shape(document["available"]), 0, 0)[:2]


def _array(document: dict[str, Any], name: str, kind: Any, shape: tuple[int, ...]) -> np.ndarray:
    found = document[name]
    if not (isinstance(found, np.ndarray) and found.dtype == kind and found.shape == shape):
        raise InputError(f"{name!r} must be an array of {np.dtype(kind)} with the shape {shape}")
    return np.array(found, order="C")


def _require_sound(*conditions: Any) -> None:
    if not all(np.all(condition) for condition in conditions):
        raise InputError("the agent's counts and tables do not agree with each other: the file is damaged")


def _require_actions(actions: np.ndarray, available: Bools) -> None:
    """The last axis has one for each state."""
    _require_sound(actions >= 0, actions < available.shape[1])
    _require_sound(available[np.arange(len(available)), actions])


def _progress(document: dict[str, Any], settings: Settings) -> Progress:
    """Compiled code reads these arrays with no bounds checks, so everything that it relies on is checked here."""
    shape = _shape_of(document)
    n_states, n_actions = shape
    tables = {name: _array(document, name, kind, shape) for name, kind in _TABLES.items()}
    stats = _statistics(document, tables.pop("counts"), tables.pop("reward_sums"))
    due_step = integer(document["due_step"], '"due_step"', least=0)
    destinations = _array(document, "destinations", np.int64, (np.size(document["destinations"]),))
    allocation = Allocation(
        enough=bool(document["enough"]),
        patience=settings.patience,
        destinations=destinations,
        due_step=due_step,
        **tables,
    )
    policy = _array(document, "policy", np.int64, (n_states,))
    counters = {name: integer(document[name], repr(name), least=0) for name in _COUNTERS}
    _require_sound(
        (allocation.available & allocation.optimal).any(axis=1),
        (destinations >= 0) & (destinations < n_states * n_actions),
        (policy >= 0) & (policy < n_actions),
        isinstance(document["memory"], dict),
    )
    epoch = None if document["course"] is None else _epoch(document["course"], allocation.available)
    return Progress(
        stats,
        allocation,
        policy,
        epoch=epoch,
        round=None if document["round"] is None else _round(document["round"], allocation.available),
        is_optimistic=bool(document["is_on_course"]) and epoch is not None,
        observations=document["sights"],
        memory=document["memory"],
        contradiction=document["contradiction"],
        **counters,
    )


def _statistics(document: dict[str, Any], counts: np.ndarray, reward_sums: np.ndarray) -> Statistics:
    table = _array(document, "outcomes", np.float64, (*np.shape(document["outcomes"])[:1], len(SeenOutcomes._fields)))
    labels = document["sights"]
    _require_sound(isinstance(labels, list) and all(isinstance(label, str) for label in labels))
    numbers = table[:, [0, 1, 3]]
    _require_sound(np.isfinite(table), np.isfinite(reward_sums), table[:, 4] > 0)
    _require_sound(numbers >= 0, numbers < (counts.size, len(counts), len(labels) + 1))
    pairs, next_states, observations = numbers.T.astype(np.int64, order="C")
    seen = SeenOutcomes(pairs, next_states, table[:, 2].copy(), observations, table[:, 4].copy())
    _require_sound(totals_by(pairs, seen.weights, counts.size) == counts.ravel())
    t = integer(document["t"], '"t"', least=0)
    state = END if document["state"] is None else integer(document["state"], '"state"', least=0)
    _require_sound(counts.sum() == t - 1, state < len(counts))
    return Statistics.of(counts.astype(np.float64), reward_sums, seen, t, state)


def _epoch(document: Any, available: Bools) -> Epoch:
    names = [*OptimisticPlan._fields, *Confidence._fields, *Epoch._fields[2:]]
    key_of = {name: _EPOCH_KEYS.get(name, name) for name in names}
    check_keys(document, list(key_of.values()), what='"course"')
    n_states = len(available)
    plan = OptimisticPlan(
        actions=_array(document, "actions", np.int64, (n_states,)),
        bias=_array(document, "potential", np.float64, (n_states,)),
        gain=number(document["gain"], '"gain"'),
        best_successors=_array(document, "tops", np.int64, (available.size, 2)),
    )
    _require_actions(plan.actions, available)
    _require_sound(np.isfinite(plan.bias), plan.best_successors >= NOWHERE, plan.best_successors < n_states)
    kinds = Confidence.__annotations__
    numbers: dict[str, Any] = {
        name: number(document[key_of[name]], repr(key_of[name])) for name in kinds if kinds[name] is float
    }
    flags: dict[str, Any] = {name: bool(document[name]) for name in kinds if kinds[name] is bool}
    radii = _array(document, "radii", np.float64, (available.size,))
    _require_sound(np.isfinite(radii), radii >= 0)
    return Epoch(
        plan=plan,
        confidence=Confidence(**numbers, **flags, radii=radii),
        growth=number(document["growth"], '"growth"', least=0, most=1e6),
        due_counts=_array(document, "due_counts", np.float64, available.shape),
        due_step=_array(document, "due_step", np.int64, (1,)),
        earliest_step=integer(document["earliest_step"], '"earliest_step"', least=0),
    )


def _round(document: Any, available: Bools) -> Round:
    check_keys(document, ["start", *Excursions._fields], what='"round"')
    blank = Excursions.blank(np.size(document["levels"]), len(available))
    excursions = Excursions._make(
        _array(document, name, like.dtype, like.shape) for name, like in blank._asdict().items()
    )
    _require_actions(excursions.actions, available)
    _require_sound(*map(np.isfinite, excursions), excursions.uses >= 0, excursions.radii >= 0)
    return Round(integer(document["start"], '"start"', least=1), excursions)
