"""One cell of a study: an MDP, a structure and a method, as a row of plain values."""

from collections.abc import Iterable
from math import nan
from time import perf_counter
from typing import Any

from del_opt._support.arrays import choice, number
from del_opt.constants.regret import regret_constant
from del_opt.constants.result import RegretConstant
from del_opt.episodic.problem import Episodic
from del_opt.errors import DelOptError, InputError, MethodError
from del_opt.formulations.backends import BACKENDS
from del_opt.model.mdp import MDP
from del_opt.structures.base import ALL_METHODS, Structure

# A row's status is one of these, or the `Status` of its result.
FAILED = "failed"
NOT_APPLICABLE = "not applicable"

BLANK_ROW: dict[str, Any] = {
    "value": nan,
    "lower": nan,
    "upper": nan,
    "kind": "",
    "status": FAILED,
    "gain": nan,
    "span": nan,
    "least_gap": nan,
    "reward_model": "",
    "seconds": 0.0,
    "reason": "",
    "notes": "",
}


def solve_cell(
    mdp: MDP | Episodic, structure: Structure | None, method: str, **options: Any
) -> tuple[dict[str, Any], RegretConstant | None]:
    """The row of `regret_constant(mdp, structure, method, **options)`, and its result unless it has none.

    An error becomes a row with a `reason`. Warnings pass through, and stand in the row's `notes` too.
    Ctrl-C either raises or gives the status "interrupted", at which the caller should stop.
    """
    start = perf_counter()
    try:
        result = regret_constant(mdp, structure, method, **options)
    except Warning:  # The user has asked for warnings to be errors.
        raise
    except Exception as error:  # A `Convex` structure runs the user's code, which may raise anything.
        return failed_row(error) | {"seconds": perf_counter() - start}, None
    seconds = perf_counter() - start

    row = BLANK_ROW | {
        "value": float(result.value),
        "lower": float(result.lower),
        "upper": float(result.upper),
        "kind": str(result.kind),
        "status": str(result.status),
        "gain": float(result.plan.gain),
        "span": float(result.plan.span),
        "least_gap": float(result.plan.least_gap),
        "reward_model": str(result.reward_model),
        "seconds": seconds,
        "notes": " ".join(result.notes),
    }
    return row, result


def failed_row(error: Exception) -> dict[str, Any]:
    return BLANK_ROW | {
        "status": NOT_APPLICABLE if isinstance(error, MethodError) else FAILED,
        "reason": str(error) if isinstance(error, DelOptError) else f"{type(error).__name__}: {error}",
    }


def listed_methods(methods: Any) -> tuple[str, ...]:
    given = list(methods) if isinstance(methods, Iterable) and not isinstance(methods, str) else [methods]
    if not given:
        raise InputError("methods is empty")
    return tuple(dict.fromkeys(choice(method, "method", ALL_METHODS) for method in given))


def solver_options(tol: float, time_limit: float | None, backend: str, tie_tol: float | None) -> dict[str, Any]:
    """Checked options for `solve_cell`, so that a bad one stops a study instead of failing each of its rows."""
    return {
        "tol": number(tol, "tol", above=0),
        "time_limit": None if time_limit is None else number(time_limit, "time_limit", least=0),
        "backend": choice(backend, "backend", BACKENDS),
        "tie_tol": None if tie_tol is None else number(tie_tol, "tie_tol", least=0),
    }
