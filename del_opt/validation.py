"""The checks and normalisations behind `MDP`. Each refusal names the state, action or shape at fault."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy import sparse

from del_opt.arrays import Bools, Floats, entry_rows, numeric
from del_opt.errors import InputError
from del_opt.rewards import RewardModel
from del_opt.size_limits import require_within

Label = str | int
PairNamer = Callable[[int], str]

FLOAT32 = float(np.finfo(np.float32).eps)
FLOAT64 = float(np.finfo(np.float64).eps)
_EXACT_SUM = 1e-14  # such rows are left alone, so that saving and loading changes no bit
_ANY_ROUNDING = 1e-4
_WORST_ROUNDING = 0.02


class RowSumError(InputError):
    """The probabilities of a pair do not sum to 1. Readers use `pair` to point at its lines."""

    pair: int


def require_size(n_states: int, n_actions: int) -> None:
    require_within("states", n_states)
    require_within("pairs", n_states * n_actions)


def kernel_of(transitions: Any) -> tuple[sparse.csr_array, int]:
    """A CSR copy of the transitions with one row for each pair, in their own type, and the action count."""
    if sparse.issparse(transitions):
        shape = transitions.shape
        if len(shape) != 2 or 0 in shape or shape[0] % shape[1]:
            raise InputError(f"sparse transitions must have the shape (S*A, S), with row x*A + a, not {shape}")
        require_size(shape[1], shape[0] // shape[1])
        kernel = sparse.csr_array(transitions, copy=True)
        numeric(kernel.data, "transitions")
        return kernel, shape[0] // shape[1]
    if isinstance(transitions, list | tuple) and any(map(sparse.issparse, transitions)):
        raise InputError("transitions is a list of sparse matrices, one for each action: use from_mdptoolbox")
    dense = numeric(transitions, "transitions")
    if dense.ndim == 3 and dense.shape[0] != dense.shape[1] == dense.shape[2]:
        raise InputError(
            f"transitions has the shape {dense.shape}, which looks like (A, S, S); it must be (S, A, S). "
            "Pass transitions.transpose(1, 0, 2), or use from_mdptoolbox."
        )
    if dense.ndim != 3 or dense.shape[0] != dense.shape[2] or dense.size == 0:
        raise InputError(f"transitions must have the shape (S, A, S), or be sparse (S*A, S), not {dense.shape}")
    n_states, n_actions, _ = dense.shape
    require_size(n_states, n_actions)
    rows = dense.reshape(-1, n_states)
    stored = rows != 0
    # Twice as fast as SciPy's conversion, which goes through coordinates.
    columns = np.broadcast_to(np.arange(n_states, dtype=np.int32), rows.shape)[stored]
    indptr = np.concatenate([[0], np.cumsum(stored.sum(axis=1))])
    data = rows[stored].astype(np.float32) if dense.dtype == np.float16 else rows[stored]
    return sparse.csr_array((data, columns, indptr), shape=rows.shape), n_actions


def precision_of(values: np.ndarray) -> float:
    """The relative rounding error that the numbers may carry."""
    if values.dtype.kind != "f":
        return FLOAT64
    if values.dtype.itemsize < 8:
        return float(np.finfo(values.dtype).eps)
    # Float32 numbers that were widened on their way here end in 29 zero bits; unlike 0.25, not in many more.
    bits = np.bitwise_or.reduce(np.ascontiguousarray(values, dtype=np.float64).view(np.uint64), axis=None)
    return FLOAT32 if int(bits) % 2**29 == 0 and int(bits) % 2**33 != 0 else FLOAT64


def labels_of(labels: Iterable[Any] | None, count: int, name: str) -> tuple[Label, ...] | None:
    """Distinct labels as text or integers, or None if they are just 0, 1, 2, ..."""
    if labels is None:
        return None
    if isinstance(labels, str | dict) or not isinstance(labels, Iterable):
        raise InputError(f"{name} must be a list of {count} labels, not {labels!r}")
    plain = tuple(int(label) if isinstance(label, int | np.integer) else str(label) for label in labels)
    if len(plain) != count:
        raise InputError(f"{name} has {len(plain)} labels, but there are {count}")
    label, times = Counter(map(str, plain)).most_common(1)[0]
    if times > 1:
        raise InputError(f"{name} holds {label!r} {times} times; labels must differ")
    return None if plain == tuple(range(count)) else plain


def check_probabilities(probabilities: np.ndarray, describe: Callable[[int], str]) -> None:
    valid = (probabilities >= 0) & (probabilities < np.inf)
    if not valid.all():
        entry = int(np.argmin(valid))
        raise InputError(f"the probability {describe(entry)} is {probabilities[entry]:g}; it must be in [0, 1]")


def available_pairs(kernel: sparse.csr_array, declared: Any, shape: tuple[int, int], name: PairNamer) -> Bools:
    has_law = (np.diff(kernel.indptr) > 0).reshape(shape)
    if declared is None:
        return has_law
    mask = numeric(declared, "available")
    if mask.shape != shape or not np.isin(mask, (0, 1)).all():
        raise InputError(f"available must be true or false for each pair, with the shape {shape}")
    mask = mask.astype(bool)
    if (mask & ~has_law).any():
        raise InputError(f"{name(int(np.argmax(mask & ~has_law)))} is marked available, but has no transitions")
    return mask


def rescale_rows(kernel: sparse.csr_array, precision: float, name: PairNamer) -> tuple[float, str]:
    """Make rows that sum to 1 up to rounding do so exactly. Returns the worst error and a note on it."""
    sums = kernel.sum(axis=1)
    errors = np.where(np.diff(kernel.indptr) > 0, np.abs(sums - 1), 0)
    suspect = np.flatnonzero(errors > max(_ANY_ROUNDING, precision))
    if suspect.size:
        wrong = suspect[errors[suspect] >= _printed_rounding(kernel[suspect])]
        if wrong.size:
            others = f" ({wrong.size - 1} more rows are wrong too)" if wrong.size > 1 else ""
            pair = int(wrong[0])
            error = RowSumError(f"the probabilities of {name(pair)} sum to {sums[pair]:.10g}, not 1{others}")
            error.pair = pair
            raise error
    inexact = errors > _EXACT_SUM
    if inexact.any():
        kernel.data /= np.repeat(np.where(inexact, sums, 1), np.diff(kernel.indptr))
    worst = int(errors.argmax())
    if errors[worst] < 1e-12:
        return 0.0, ""
    return float(errors[worst]), (
        f"{inexact.sum()} rows summed to 1 only up to rounding and were rescaled "
        f"(the worst, {name(worst)}, summed to {sums[worst]:.10g})."
    )


def _printed_rounding(rows: sparse.csr_array) -> Floats:
    """How far from 1 each row's sum can be moved by rounding to the decimals that the row shows."""
    allowance = np.zeros(rows.shape[0])
    for decimals in range(7, 1, -1):
        off_grid = np.abs(rows.data - np.round(rows.data, decimals)) > FLOAT32 * rows.data
        fits = np.bincount(entry_rows(rows.indptr), off_grid, rows.shape[0]) == 0
        allowance[fits] = np.diff(rows.indptr)[fits] * 0.4999 * 10.0**-decimals
    return np.minimum(allowance, _WORST_ROUNDING * (1 + 1e-6))


def rewards_in_range(rewards: Floats, model: RewardModel, precision: float, name: PairNamer) -> Floats:
    """The rewards, with those that only rounding put outside the range moved to its ends."""
    if not np.isfinite(rewards).all():
        entry = int(np.argmin(np.isfinite(rewards)))
        remedy = "; mark an unavailable action with `available` or an all-zero row" * (rewards[entry] == -np.inf)
        raise InputError(f"the reward of {name(entry)} is {rewards[entry]}, not a finite number{remedy}")
    clipped = np.clip(rewards, model.low, model.high)
    outside = np.abs(rewards - clipped) > 8 * precision * np.maximum(np.abs(clipped), model.unit)
    if outside.any():
        entry = int(outside.argmax())
        low, high = min(rewards.min(), model.low), max(rewards.max(), model.high)
        kind = type(model).__name__
        raise InputError(
            f"the reward of {name(entry)} is {rewards[entry]:.10g}, outside the range [{model.low:g}, {model.high:g}]. "
            f"Declare the range that the learner knows, such as reward_model={kind}(low={low:g}, high={high:g}) "
            f'(in a file, "reward_model"; on the command line, --rewards {kind.lower()}:{low:g},{high:g}), '
            "or use Gaussian(sigma)."
        )
    return clipped
