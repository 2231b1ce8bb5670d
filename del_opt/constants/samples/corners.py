"""The multipliers under which the least L at a box's corners is greatest, by sequential quadratic programming."""

import numpy as np
from scipy.optimize import nnls

from del_opt._support.arrays import Floats
from del_opt._support.budget import Budget
from del_opt.constants.samples.descent import Start, work_of
from del_opt.constants.samples.lifting import Lagrangian, Lifting

_FIRST_DAMPING = 1e-2


@np.errstate(all="ignore")
def best_multipliers(
    lifting: Lifting, corners: Floats, first: Floats, usual: Start, level: float, care: float, budget: Budget
) -> tuple[float, Floats, Floats]:
    """The least L, its multipliers, and each corner's weight. `usual` shows how large multipliers are.

    It stops at the level, or once what it could still gain is the share `care` of what it would then lack.
    """
    n_pairs = len(lifting.pairs)
    state = lifting.pair // lifting.problem.mdp.n_actions
    basis = np.eye(lifting.size)[:, np.arange(lifting.size) != state]
    basis[state, : n_pairs - 1] = -1  # Those of the pairs sum to 0.
    size = max(np.abs(usual.multipliers).max(), 1 / lifting.problem.gaps[lifting.pair])
    sizes = size / np.append(np.ones(n_pairs - 1), [each.price or size for each in lifting.half_spaces])
    work = (180 + work_of(lifting, len(corners)) + len(corners) / 4) * (2 if lifting.half_spaces else 1)

    multipliers = lifting.balanced(first)
    found = lifting.at(multipliers, corners)
    if not found.values.min() > -10 * level:
        multipliers = 0 * multipliers
        found = lifting.at(multipliers, corners)
    budget.spend(work)
    bound = float(np.fmax(found.values.min(), -np.inf))
    weights = np.full(len(corners), 1 / len(corners))
    curvature = _curvature(lifting, found, weights, corners)
    damping = _FIRST_DAMPING
    for _ in range(12 if care else 60):
        if not -np.inf < bound < level:
            break
        damped = basis.T @ curvature @ basis + np.diag(damping / sizes**2)
        most = 2 * max(level, level - bound)
        model = _model_step(found.values - bound, found.slopes @ basis, damped, multipliers[n_pairs - 1 :], most)
        if model is None:
            break
        step, weights, gain = model
        is_credible = damping <= _FIRST_DAMPING or gain <= 1e-3 * (level - bound)
        worthwhile = care * min(level - bound - gain, 10 * abs(bound))  # Bounds near 0 still rank the boxes.
        if is_credible and gain <= max(worthwhile, 1e-12 * level):
            break

        tried = multipliers + basis @ step
        tried[n_pairs - 1 :] = np.maximum(tried[n_pairs - 1 :], 0)
        tried = lifting.balanced(tried)
        there = lifting.at(tried, corners)
        budget.spend(work)
        curvature_there = _curvature(lifting, there, weights, corners)
        if (least := float(there.values.min())) > bound:
            damping /= 8 if least > bound + gain / 2 else 1
            bound = least
            multipliers = tried
            found = there
            curvature = curvature_there
        else:
            damping *= 8
            if np.isfinite(curvature_there).all():  # A law starts to bend once it leaves φ's support.
                curvature = 0.75 * curvature + 0.5 * curvature_there
    return bound, multipliers, weights


def _curvature(lifting: Lifting, found: Lagrangian, weights: Floats, corners: Floats) -> Floats:
    """Minus the Hessian of L, on average over the corners. With half-spaces it is that of the average laws."""
    laws = found.responses
    of_pairs = np.arange(len(lifting.laws)) == lifting.law_at[:, None]
    if not lifting.half_spaces:
        return (of_pairs * (weights @ laws.bends)) @ of_pairs.T

    problem = lifting.problem
    table = problem.table
    worths = problem.discount * (problem.values + weights @ corners)[table.states[lifting.laws]]
    on_atoms = np.concatenate([of_pairs[:, :, None] * worths, lifting.atom_slopes])
    on_means = np.concatenate([of_pairs, lifting.mean_slopes])
    chances = np.tensordot(weights, laws.chances, 1)
    gives = chances**2 / (table.chances[lifting.laws] + 1e-4 * chances + 1e-300)
    on_atoms -= (on_atoms * gives).sum(axis=2, keepdims=True) / (gives.sum(axis=1, keepdims=True) + 1e-300)
    of_rows = np.tensordot(on_atoms * (gives / lifting.rates[:, None]), on_atoms, ([1, 2], [1, 2]))
    return of_rows + (on_means * laws.mean_bends) @ on_means.T


def _model_step(
    values: Floats, slopes: Floats, curvature: Floats, positive: Floats, most: float
) -> tuple[Floats, Floats, float] | None:
    """The step d with the greatest min(values + slopes d) − ½ d·curvature d, the corners' weights, and that gain.

    The last variables are now `positive`, and must stay so. With a slight penalty on a gain near `most`, it is a
    problem of least distance, and so one of non-negative least squares.
    """
    count = len(values)
    size = len(curvature)
    try:
        to_step = np.sqrt(most) * np.linalg.inv(np.linalg.cholesky(curvature)).T
        floors = to_step[-len(positive) :]
        lengths = np.abs(floors).max(axis=1)
        system = np.zeros((size + 2, count + len(positive)))
        system[:size, :count] = (slopes @ to_step).T / most
        system[size, :count] = -1
        system[-1, :count] = 1 - values / most
        system[:size, count:] = floors.T / lengths
        system[-1, count:] = -positive / lengths
        amounts, _ = nnls(system, 1.0 * (np.arange(size + 2) > size), maxiter=300)
    except (np.linalg.LinAlgError, ValueError, RuntimeError):
        return None
    misses = system @ amounts
    scaled = misses[:size] / (1 - misses[-1])
    step = to_step @ scaled
    gain = float((values + slopes @ step).min() - most * scaled @ scaled / 2)
    weights = amounts[:count]
    return (step, weights / weights.sum(), gain) if np.isfinite(gain) and weights.any() else None
