"""The checks and normalisations behind `MDP`. Each refusal names the state, action or shape at fault."""

from collections import Counter
from collections.abc import Callable, Iterable
from numbers import Real
from reprlib import repr as brief
from typing import Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints, entry_rows, numeric
from del_opt._support.size_limits import require_within
from del_opt.errors import InputError
from del_opt.model.axes import require_next_state_last
from del_opt.model.rewards import RewardModel

Label = str | int
PairNamer = Callable[[int], str]

FLOAT32 = float(np.finfo(np.float32).eps)
FLOAT64 = float(np.finfo(np.float64).eps)
EXACT_SUM = 1e-14  # such rows are left alone, so that saving and loading changes no bit
_ANY_ROUNDING = 1e-4
_WORST_ROUNDING = 0.02
_HUGE = 1e150  # squares and sums of smaller numbers do not overflow
NEGATIVE_ZERO = -4 * FLOAT64
"""A probability between this and 0 is a zero that was computed as, say, 1 − 0.9 − 0.1."""


class RowSumError(InputError):
    """The probabilities of a pair do not sum to 1. Readers use `pair` to point at its lines."""

    pair: int


def require_size(n_states: int, n_actions: int) -> None:
    """Refuse an MDP beyond the size limits."""
    require_within("states", n_states)
    require_within("pairs", n_states * n_actions)


def array_of(values: Any, name: str) -> np.ndarray:
    """`numeric`, with a refusal that points at the faulty entry of nested lists."""
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked entries; fill them, and mark unavailable actions with `available`")
    try:
        return numeric(values, name)
    except InputError as error:
        fault = _first_fault(values, name, {}, 0)
        raise InputError(f"{error}: {fault}" if fault else str(error)) from None


def _first_fault(values: Any, place: str, first_at_depth: dict[int, tuple[str, str]], depth: int) -> str | None:
    """The first entry of nested lists that is no number, or whose form differs from the first at its depth."""
    nested = isinstance(values, list | tuple) and depth < 8
    if isinstance(values, np.ndarray):
        return None
    if not nested and not isinstance(values, Real):
        return f"{place} is {brief(values)}"

    form = f"has {len(values)} entries" if nested else "is a number"
    first_place, first_form = first_at_depth.setdefault(depth, (place, form))
    if form != first_form:
        return f"{place} {form}, but {first_place} {first_form}"

    if nested:
        for at, item in enumerate(values):
            fault = _first_fault(item, f"{place}[{at}]", first_at_depth, depth + 1)
            if fault:
                return fault
    return None


def kernel_of(transitions: Any) -> tuple[sparse.csr_array, int, float]:
    """A float64 CSR copy of the transitions with one row for each pair, the action count, and their precision."""
    if sparse.issparse(transitions):
        return _kernel_of_sparse(transitions)
    _refuse_one_matrix_an_action(transitions)
    dense = array_of(transitions, "transitions")
    if dense.ndim == 3:
        require_next_state_last(dense, "transitions")
    _require_dense_shape(dense.shape)
    return _kernel_of_dense(dense)


def _kernel_of_sparse(transitions: Any) -> tuple[sparse.csr_array, int, float]:
    shape = transitions.shape
    if len(shape) != 2 or 0 in shape or shape[0] % shape[1]:
        raise InputError(f"sparse transitions must have the shape (S*A, S), with row x*A + a, not {shape}")
    n_pairs, n_states = shape
    n_actions = n_pairs // n_states
    require_size(n_states, n_actions)

    kernel = sparse.csr_array(transitions, copy=True)
    try:
        kernel.check_format(full_check=True)  # compiled code trusts these indices
    except ValueError as error:
        raise InputError(f"transitions is not a valid sparse matrix: {error}") from error
    precision = precision_of(numeric(kernel.data, "transitions"))
    kernel.data = kernel.data.astype(np.float64, copy=False)
    return kernel, n_actions, precision


def _refuse_one_matrix_an_action(transitions: Any) -> None:
    if isinstance(transitions, list | tuple) and any(map(sparse.issparse, transitions)):
        raise InputError("transitions is a list of sparse matrices, one for each action: use from_mdptoolbox")
    holds_objects = isinstance(transitions, np.ndarray) and transitions.dtype == object
    if holds_objects and np.ndim(next(transitions.flat, 0)) == 2:
        raise InputError("transitions is a cell array, with one matrix for each action: use from_mdptoolbox")


def _require_dense_shape(shape: tuple[int, ...]) -> None:
    has_three_axes = len(shape) == 3
    if has_three_axes and shape[0] != shape[1] == shape[2]:
        raise InputError(
            f"transitions has the shape {shape}, which looks like (A, S, S); it must be (S, A, S). "
            "Pass transitions.transpose(1, 0, 2), or use from_mdptoolbox."
        )
    if has_three_axes and shape[0] == shape[1] != shape[2]:
        raise InputError(
            f"transitions has the shape {shape}, which looks like MATLAB's (S, S, A); it must be (S, A, S). "
            "Pass transitions.transpose(0, 2, 1), or use from_mdptoolbox."
        )
    if not has_three_axes or shape[0] != shape[2] or 0 in shape:
        raise InputError(f"transitions must have the shape (S, A, S), or be sparse (S*A, S), not {shape}")


def _kernel_of_dense(dense: np.ndarray) -> tuple[sparse.csr_array, int, float]:
    n_states, n_actions, _ = dense.shape
    require_size(n_states, n_actions)
    require_within("dense_entries", dense.size, "A scipy.sparse matrix stores far fewer.")

    # Twice as fast as SciPy's conversion, which goes through coordinates.
    rows = dense.reshape(-1, n_states)
    stored = rows != 0
    data = rows[stored]
    all_columns = np.arange(n_states, dtype=np.int32)[None].repeat(len(rows), axis=0)
    indptr = np.zeros(len(rows) + 1, dtype=np.int32)
    indptr[1:] = stored.sum(axis=1).cumsum()
    kernel = sparse.csr_array((data.astype(np.float64, copy=False), all_columns[stored], indptr), shape=rows.shape)
    kernel.has_canonical_format = True
    return kernel, n_actions, precision_of(data)


def precision_of(values: np.ndarray) -> float:
    """The relative rounding error that the numbers may carry."""
    if values.dtype.kind != "f":
        return FLOAT64
    if values.dtype.itemsize < 8:
        return float(np.finfo(values.dtype).eps)
    # Float32 numbers that were widened on their way here end in 29 zero bits; unlike 0.25, not in many more.
    # Whole numbers, such as a penalty of 1e10, tell nothing either way.
    values = np.ascontiguousarray(values, dtype=np.float64)
    fractional = values != np.rint(values)
    bits_in_use = int(np.bitwise_or.reduce(values.view(np.uint64), axis=None, where=fractional))
    widened = bits_in_use % 2**29 == 0 and bits_in_use % 2**33 != 0
    return FLOAT32 if widened else FLOAT64


def labels_of(labels: Iterable[Any] | None, count: int, name: str) -> tuple[Label, ...] | None:
    """Distinct labels as text or integers, or None if they are just 0, 1, 2, ..."""
    if labels is None:
        return None
    if isinstance(labels, str | bytes | dict | set | frozenset) or not np.iterable(labels):
        raise InputError(f"{name} must be a list of {count} labels, not {brief(labels)}")
    plain = tuple(map(_plain_label, labels))
    if len(plain) != count:
        raise InputError(f"{name} has {len(plain)} labels, but there are {count}")
    label, times = Counter(map(str, plain)).most_common(1)[0]
    if times > 1:
        raise InputError(f"{name} holds {label!r} {times} times; labels must differ")
    return None if plain == tuple(range(count)) else plain


def _plain_label(label: Any) -> Label:
    if isinstance(label, int | np.integer) and not isinstance(label, np.timedelta64):
        return int(label)
    return label.decode(errors="replace") if isinstance(label, bytes) else str(label)


def check_probabilities(probabilities: np.ndarray, describe: Callable[[int], str]) -> None:
    """Refuse an entry that is negative, huge or nan. The sums are left to `rescale_rows`."""
    valid = (probabilities >= NEGATIVE_ZERO) & (probabilities < _HUGE)
    if not valid.all():
        entry = int(np.argmin(valid))
        raise InputError(f"the probability {describe(entry)} is {probabilities[entry]:g}; it must be in [0, 1]")


def available_pairs(kernel: sparse.csr_array, declared: Any, shape: tuple[int, int], name: PairNamer) -> Bools:
    """The (S, A) mask of the `declared` pairs or, by default, of those that have transitions."""
    has_law = (kernel.indptr[1:] > kernel.indptr[:-1]).reshape(shape)
    if declared is None:
        return has_law
    mask = array_of(declared, "available")
    if mask.shape != shape or not np.isin(mask, (0, 1)).all():
        raise InputError(f"available must be true or false for each pair, with the shape {shape}")
    mask = mask.astype(bool)
    lacks_law = mask & ~has_law
    if lacks_law.any():
        raise InputError(f"{name(int(lacks_law.argmax()))} is marked available, but has no transitions")
    return mask


def rescale_rows(kernel: sparse.csr_array, precision: float, name: PairNamer) -> tuple[Bools, float, str]:
    """Make rows that sum to 1 up to rounding do so exactly. Returns which they are, the worst error and a note."""
    has_law = kernel.indptr[1:] > kernel.indptr[:-1]
    sums = np.ones(kernel.shape[0])
    sums[has_law] = np.add.reduceat(kernel.data, kernel.indptr[:-1][has_law])
    errors = np.abs(sums - 1)
    inexact = errors > EXACT_SUM
    if not inexact.any():
        return inexact, 0.0, ""

    suspect = np.flatnonzero(errors > max(_ANY_ROUNDING, precision))
    if suspect.size:
        wrong = suspect[errors[suspect] >= _printed_rounding(kernel[suspect])]
        if wrong.size:
            raise _row_sum_error(wrong, sums, name)

    kernel.data /= np.repeat(np.where(inexact, sums, 1), np.diff(kernel.indptr))
    worst = int(errors.argmax())
    if errors[worst] < 1e-12:
        return inexact, 0.0, ""
    note = (
        f"{inexact.sum()} rows summed to 1 only up to rounding and were rescaled "
        f"(the worst, {name(worst)}, summed to {sums[worst]:.10g})."
    )
    return inexact, float(errors[worst]), note


def _row_sum_error(wrong: Ints, sums: Floats, name: PairNamer) -> RowSumError:
    pair = int(wrong[0])
    message = f"the probabilities of {name(pair)} sum to {sums[pair]:.10g}, not 1"
    if wrong.size > 1:
        message += f" ({wrong.size - 1} more rows are wrong too)"
    if abs(sums[pair] - 100) <= 2:
        message += "; they look like percentages, so divide them by 100"
    error = RowSumError(message)
    error.pair = pair
    return error


def _printed_rounding(rows: sparse.csr_array) -> Floats:
    """How far from 1 each row's sum can be moved by rounding to the decimals, or the digits, that the row shows."""
    n_rows = rows.shape[0]
    owners = entry_rows(rows.indptr)
    magnitudes = 10.0 ** np.ceil(np.log10(np.clip(rows.data, 1e-30, 1)))
    allowance = np.zeros(n_rows)
    for digits in range(2, 8):
        decimal_steps = np.full(len(owners), 10.0**-digits)
        significant_steps = magnitudes * 10.0**-digits
        for steps in (decimal_steps, significant_steps):
            rounded = steps * np.round(rows.data / steps)
            off_grid = np.abs(rows.data - rounded) > FLOAT32 * rows.data
            row_fits = np.bincount(owners, off_grid, n_rows) == 0
            half_steps = np.bincount(owners, 0.4999 * steps, n_rows)
            allowance = np.maximum(allowance, np.where(row_fits, half_steps, 0))
    return np.minimum(allowance, _WORST_ROUNDING * (1 + 1e-6))


def ordinary_scale(rewards: Floats, model: RewardModel) -> float:
    """The model's scale or the rewards' spread, unless that is far beyond the size of the best rewards."""
    best = rewards.max()
    depths = best - rewards
    spread = depths.max()
    scale = max(model.scale, spread)

    lead_of_best = depths.min(initial=spread, where=depths > 0)
    size_of_best = max(abs(best), lead_of_best)
    if size_of_best == 0:
        return float(scale)
    return float(min(scale, 100 * size_of_best))


def rewards_in_range(rewards: Floats, model: RewardModel, precision: float, name: PairNamer) -> Floats:
    """The rewards, with those that only rounding put outside the range moved to its ends."""
    usable = np.abs(rewards) < _HUGE
    if not usable.all():
        entry = int(np.argmin(usable))
        message = f"the reward of {name(entry)} is {rewards[entry]}; it must be finite and below 1e150"
        if rewards[entry] < 0:
            message += "; mark an unavailable action with `available` or an all-zero row"
        raise InputError(message)
    if model.low <= rewards.min() and rewards.max() <= model.high:
        return rewards

    clipped = np.clip(rewards, model.low, model.high)
    rounding = 8 * precision * np.maximum(np.abs(clipped), ordinary_scale(clipped, model))
    outside = np.abs(rewards - clipped) > rounding
    if outside.any():
        entry = int(outside.argmax())
        remedy = model.range_remedy(min(rewards.min(), model.low), max(rewards.max(), model.high))
        raise InputError(
            f"the reward of {name(entry)} is {rewards[entry]:.10g}, outside the range "
            f"[{model.low:g}, {model.high:g}]. {remedy}"
        )
    return clipped
