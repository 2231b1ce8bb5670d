"""The least information beyond each of many planes, in a few dimensions, by a primal-dual interior-point method.

    min  Σ_t w_t kl(p_t, p_t + s_t·u) + u·Q u / 2   over the u within some limits, with normal·u ≥ 1,

where kl(p, q) = p log(p / q) − p + q. A limit is a term with w = 0, and so is the plane. For any y ≥ −w and u with
Σ y_t s_t = Q u, the least value is at least −Σ p_t kl(w_t, w_t + y_t) − u·Q u / 2. That, and not the method's
convergence, is the lower end.
"""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats
from del_opt._support.cutoff import check_time
from del_opt._support.entropy import kl_terms
from del_opt.structures.family import Limits

_STEPS = 80
_ENTRIES_AT_ONCE = 1_000_000
_REACH = 1e3  # What rounding leaves of Σ y s − Q u is charged over this many times the length of u.


class Objective(NamedTuple):
    """The terms' w, p and s, and Q."""

    weights: Floats
    offsets: Floats
    slopes: Floats
    quadratic: Floats

    def value(self, steps: Floats) -> Floats:
        """At one step, or at each row of several."""
        chances = np.maximum(self.offsets + steps @ self.slopes.T, 0)
        return kl_terms(self.offsets, chances) @ self.weights + (steps @ self.quadratic * steps).sum(axis=-1) / 2

    def gradient(self, step: Floats) -> Floats:
        changes = self.slopes @ step
        shares = np.divide(changes, self.offsets + changes, out=np.ones(len(changes)), where=self.offsets > 0)
        return (self.weights * shares) @ self.slopes + self.quadratic @ step


class Least(NamedTuple):
    """For each plane, two ends for the least value, and the step that attains the upper one."""

    lowers: Floats
    uppers: Floats
    steps: Floats


def least_beyond(
    objective: Objective, limits: Limits, normals: Floats, starts: Floats, accuracy: float, enough: float = np.inf
) -> Least:
    """`starts` are strictly feasible. A plane is done once its ends are within `accuracy`, or both are `enough`."""
    per_plane = (len(objective.weights) + len(limits.offsets) + normals.shape[1]) * normals.shape[1]
    batches = np.array_split(np.arange(len(normals)), 1 + len(normals) * per_plane // _ENTRIES_AT_ONCE)
    with np.errstate(all="ignore"):
        found = [_Batch(objective, limits, normals[at], starts[at]).solved(accuracy, enough) for at in batches]
    return Least(*map(np.concatenate, zip(*found, strict=True)))


class _Batch:
    """Each array has a first axis over the planes that are not yet done."""

    def __init__(self, objective: Objective, limits: Limits, normals: Floats, starts: Floats) -> None:
        self.objective = objective
        self.weights = np.concatenate([objective.weights, np.zeros(len(limits.offsets) + 1)])
        self.offsets = np.concatenate([objective.offsets, limits.offsets, [-1.0]])
        shared = np.vstack([objective.slopes, limits.matrix])
        self.slopes = np.concatenate([np.broadcast_to(shared, (len(normals), *shared.shape)), normals[:, None]], axis=1)
        self.steps = starts.copy()
        self.barriers = objective.value(starts) / min(len(self.weights), 30)
        changes = self._times(starts)
        self.duals = (self.barriers[:, None] - self.weights * changes) / (self.offsets + changes)

    def solved(self, accuracy: float, enough: float) -> Least:
        best = Least(np.zeros(len(self.steps)), self.objective.value(self.steps), self.steps.copy())
        live = np.arange(len(self.steps))
        for _ in range(_STEPS):
            if not len(live):
                break
            check_time()
            lowers = self._advance()
            uppers = self.objective.value(self.steps)
            is_sound = (self.offsets + self._times(self.steps) > 0).all(axis=1)
            improves = is_sound & (uppers < best.uppers[live])
            is_falling = uppers < 0.9 * best.uppers[live]  # From a far start, the barrier runs out before the step.
            best.uppers[live[improves]] = uppers[improves]
            best.steps[live[improves]] = self.steps[improves]
            best.lowers[live] = np.fmax(best.lowers[live], lowers)

            goes_on = is_sound & (best.lowers[live] < np.minimum(enough, (1 - accuracy) * best.uppers[live]))
            goes_on &= is_falling | (self.barriers > 1e-17 * uppers)
            if not goes_on.all():
                live = live[goes_on]
                for name in ("slopes", "steps", "duals", "barriers"):
                    setattr(self, name, getattr(self, name)[goes_on])
        return best._replace(lowers=np.minimum(best.lowers, best.uppers))

    def _advance(self) -> Floats:
        """Take a Newton step towards (w + y)(p + s·u) = w p + barrier, and return the dual bound of the full step."""
        quadratic = self.objective.quadratic
        changes = self._times(self.steps)
        chances = self.offsets + changes
        prices = self.weights + self.duals
        wanted = (self.barriers[:, None] - self.weights * changes) / chances
        curvatures = prices / chances
        hessians = quadratic + (self.slopes * curvatures[..., None]).transpose(0, 2, 1) @ self.slopes
        move = _solve(hessians, self._sums(wanted) - self.steps @ quadratic)
        moved = self._times(move)
        full_duals = wanted - curvatures * moved
        dual_move = full_duals - self.duals

        falls = np.maximum(-moved / chances, -dual_move / prices).max(axis=1)
        lengths = 0.99 / np.maximum(falls, 0.99)
        bounds = self._bounds(self.steps + move, full_duals)
        self.steps = self.steps + lengths[:, None] * move
        self.duals = self.duals + lengths[:, None] * dual_move
        self.barriers = self.barriers * np.maximum(1 - lengths, 0.15) ** 2 ** (lengths == 1)
        return bounds

    def _bounds(self, steps: Floats, duals: Floats) -> Floats:
        duals = np.maximum(duals, -self.weights)
        pulls = steps @ self.objective.quadratic
        conjugates = np.where(self.offsets == 0, 0, kl_terms(self.weights, self.weights + duals))
        unexplained = np.abs(self._sums(duals) - pulls).sum(axis=1) * np.abs(steps).max(axis=1)
        return -conjugates @ self.offsets - (pulls * steps).sum(axis=1) / 2 - _REACH * unexplained

    def _times(self, steps: Floats) -> Floats:
        return (self.slopes @ steps[..., None])[..., 0]

    def _sums(self, duals: Floats) -> Floats:
        return (duals[:, None] @ self.slopes)[:, 0]


def _solve(hessians: Floats, sides: Floats) -> Floats:
    scales = np.maximum(np.diagonal(hessians, axis1=1, axis2=2), 1e-300) ** -0.5
    scaled = np.nan_to_num(hessians * scales[:, None] * scales[..., None]) + 1e-14 * np.eye(sides.shape[1])
    return scales * np.linalg.solve(scaled, (scales * sides)[..., None])[..., 0]
