"""Calling the user's `build` at each point of a sweep, so that workers get the same MDPs as one process would."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import cloudpickle

from del_opt._support.parallel import pickled
from del_opt.episodic.problem import Episodic
from del_opt.errors import InputError
from del_opt.model.mdp import MDP
from del_opt.structures.base import Structure
from del_opt.structures.known import Unstructured
from del_opt.studies.cells import failed_row
from del_opt.studies.fingerprints import code_fingerprint, question_fingerprint
from del_opt.studies.points import Point
from del_opt.studies.stored_rows import Row

Built = tuple[MDP | Episodic, dict[str, Structure]]
Maker = Callable[[Any], Built | Row]
"""From what stands for a point to its question, or to a failed row."""


def require_takes(build: Any, point: Point) -> None:
    if not callable(build):
        raise InputError(f"expected a function from parameters to an MDP, not {type(build).__name__}")
    try:
        inspect.signature(build).bind(**point)
    except TypeError as error:
        raise InputError(f"the function cannot be called with the parameters {list(point)}: {error}") from None


def built_at(build: Callable[..., Any], point: Point) -> Built | Row:
    try:
        return _named(build(**point))
    except Warning:  # The user has asked for warnings to be errors.
        raise
    except Exception as error:
        return failed_row(error)


def for_workers(
    build: Callable[..., Any], points: list[Point], run: Callable[..., Iterable[tuple[int, Any]]]
) -> tuple[Maker, list[Any]]:
    """A maker for the workers that `run` uses, and what stands for each point.

    A worker has its own copy of `build`. If that edits what it refers to, or draws from a shared random generator,
    a question depends on those before it. Then all are built here, in order, and the workers only solve them.
    """
    ends = [points[0], points[-1]]
    ((_, in_a_worker),) = run(partial(_tried, build), [ends])
    before = code_fingerprint([build, ends])
    first = built_at(build, points[0])
    if in_a_worker == (before, _numbers(first), before):
        return partial(built_at, build), points
    return cloudpickle.loads, [pickled(first), *(pickled(built_at(build, point)) for point in points[1:])]


def _tried(build: Callable[..., Any], ends: list[Point]) -> tuple[str, str, str]:
    """Codes for the function, for the first question, and for the function once it has been called."""
    before = code_fingerprint([build, ends])
    built_at(build, ends[-1])
    first = _numbers(built_at(build, ends[0]))
    return before, first, code_fingerprint([build, ends])


def _numbers(built: Built | Row) -> str:
    return built["reason"] if isinstance(built, dict) else question_fingerprint(*built).numbers


def _named(built: Any) -> Built:
    """What the user's function returned, as an MDP and its structures by name."""
    mdp = built
    given = None
    if isinstance(built, tuple | list) and len(built) == 2:
        mdp, given = built
    if not isinstance(mdp, MDP | Episodic):
        raise InputError(f"the function must return an MDP or (MDP, structures), not {type(mdp).__name__}")

    if isinstance(given, Mapping):
        names = list(map(str, given))
        structures = list(given.values())
    else:
        structures = _listed_structures(given)
        names = [getattr(structure, "name", "") for structure in structures]
    if not structures or not all(isinstance(structure, Structure) for structure in structures):
        raise InputError(f"expected a structure, or a list or a dict of structures, after the MDP, not {given!r}")
    if len(set(names)) < len(names):
        raise InputError(f"the structures' names {names} repeat; return a dict with a name for each")
    return mdp, dict(zip(names, structures, strict=True))


def _listed_structures(given: Any) -> list[Any]:
    if given is None:
        return [Unstructured()]
    return list(given) if isinstance(given, list | tuple) else [given]
