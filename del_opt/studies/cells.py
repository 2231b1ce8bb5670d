"""One cell of a study: an MDP, a structure and a method, as a row of plain values."""

from collections.abc import Iterable
from math import nan
from time import perf_counter
from typing import TYPE_CHECKING, Any

from del_opt._support.arrays import Bools, choice, number
from del_opt.constants.claims import SAMPLINGS
from del_opt.constants.regret import regret_constant
from del_opt.constants.result import RegretConstant
from del_opt.episodic.problem import Episodic
from del_opt.errors import DelOptError, InputError, MethodError
from del_opt.formulations.backends import BACKENDS
from del_opt.model.mdp import MDP
from del_opt.structures.base import ALL_METHODS, Structure
from del_opt.studies.fingerprints import digest

if TYPE_CHECKING:
    from del_opt.constants.samples.result import SampleComplexity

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

    For a method of T*, it is the row of `sample_complexity` with the option `discount`, and no result.
    An error becomes a row with a `reason`. Warnings pass through, and stand in the row's `notes` too.
    Ctrl-C either raises or gives the status "interrupted", at which the caller should stop.
    """
    start = perf_counter()
    discount = options.pop("discount", None)
    try:
        if method in SAMPLINGS:
            return _row_of_samples(mdp, structure, method, discount, options) | {
                "seconds": perf_counter() - start
            }, None
        result = regret_constant(mdp, structure, method, **options)
    except Warning:  # The user has asked for warnings to be errors.
        raise
    except Exception as error:  # A `Convex` structure runs the user's code, which may raise anything.
        return failed_row(error) | {"seconds": perf_counter() - start}, None
    seconds = perf_counter() - start

    return _row_of(result) | {
        "gain": float(result.plan.gain),
        "span": float(result.plan.span),
        "seconds": seconds,
    }, result


def _row_of(result: "RegretConstant | SampleComplexity") -> dict[str, Any]:
    return BLANK_ROW | {
        "value": float(result.value),
        "lower": float(result.lower),
        "upper": float(result.upper),
        "kind": str(result.kind),
        "status": str(result.status),
        "least_gap": float(result.least_gap),
        "reward_model": str(result.reward_model),
        "notes": " ".join(result.notes),
    }


def _row_of_samples(
    mdp: Any, structure: Structure | None, sampling: str, discount: float | None, options: dict[str, Any]
) -> dict[str, Any]:
    """Its optimal pairs are those under the discount, which need not be those of K."""
    from del_opt.constants.samples.complexity import sample_complexity

    own = {name: value for name, value in options.items() if name != "tie_tol"}
    result = sample_complexity(mdp, structure, discount=discount, sampling=sampling, **own)
    return _row_of(result) | {"discounted_policy": policy_name(result.gaps == 0)}


def policy_name(optimal: Bools) -> str:
    """The MDP's size, and a code for its set of optimal pairs."""
    n_states, n_actions = optimal.shape
    return f"{n_states}x{n_actions}:{digest(optimal.tobytes())[:10]}"


def failed_row(error: Exception) -> dict[str, Any]:
    return BLANK_ROW | {
        "status": NOT_APPLICABLE if isinstance(error, MethodError) else FAILED,
        "reason": str(error) if isinstance(error, DelOptError) else f"{type(error).__name__}: {error}",
    }


def listed_methods(methods: Any) -> tuple[str, ...]:
    given = list(methods) if isinstance(methods, Iterable) and not isinstance(methods, str) else [methods]
    if not given:
        raise InputError("methods is empty")
    return tuple(dict.fromkeys(choice(method, "method", (*ALL_METHODS, *SAMPLINGS)) for method in given))


def discount_option(discount: float | None, methods: Iterable[str]) -> dict[str, float]:
    """It is no option of a study without T*, so that such a study keeps its store."""
    if discount is None:
        return {}
    if not set(methods) & set(SAMPLINGS):
        raise InputError(
            "discount is that of T*, whose methods are 'generative' and 'online'. "
            "For K under a discount, pass an Episodic."
        )
    from del_opt.constants.samples.complexity import checked_discount

    return {"discount": checked_discount(discount)}


def solver_options(tol: float, time_limit: float | None, backend: str, tie_tol: float | None) -> dict[str, Any]:
    """Checked options for `solve_cell`, so that a bad one stops a study instead of failing each of its rows."""
    return {
        "tol": number(tol, "tol", above=0),
        "time_limit": None if time_limit is None else number(time_limit, "time_limit", least=0),
        "backend": choice(backend, "backend", BACKENDS),
        "tie_tol": None if tie_tol is None else number(tie_tol, "tie_tol", least=0),
    }
