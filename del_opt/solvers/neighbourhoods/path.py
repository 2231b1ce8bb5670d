"""Mehrotra's predictor and corrector for a `Problem`.

At the optimum each row's slack times its multiplier is its weight, which for most rows is 0. So the logarithms need
no cones, and are treated just as a linear programme treats its barrier.
"""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats
from del_opt._support.budget import Budget
from del_opt._support.compiled import compiled, inner
from del_opt.solvers.neighbourhoods import newton
from del_opt.solvers.neighbourhoods.problem import (
    FAST,
    Problem,
    add_coupling_forces,
    apply_coupling,
    apply_local,
    local_forces,
    n_coupling,
)

_MOST_STEPS = 60
_FEASIBLE = 1e-11  # the share of the start's infeasibility that may be left
_WORK_IN_A_CALL = 3e7  # entries touched, between two looks at the clock


class Iterate(NamedTuple):
    point: Floats
    slacks: Floats
    """Positive, and equal to the inequalities' values only in the end."""
    multipliers: Floats
    """Those of the inequalities, which are positive, and then those of the totals."""


def solve(problem: Problem, iterate: Iterate, tol: float, budget: Budget) -> bool:
    """Move `iterate` until its duality gap is below `tol`; say whether it got there.

    If the rows have no solution, the multipliers grow along a ray that proves it.
    """
    work = len(iterate.point) * (len(problem.edges) + len(problem.free))
    steps = int(np.clip(_WORK_IN_A_CALL / work, 1, _MOST_STEPS))
    left = 1.0
    for _ in range(_MOST_STEPS // steps):
        left = _advance(problem, iterate, tol, left, steps)
        if not left > 0 or budget.is_spent:
            break
    return left == 0


@compiled(error_model="numpy", fastmath=FAST, nogil=True)
def _advance(problem: Problem, iterate: Iterate, tol: float, left: float, steps: int) -> float:
    """Take some steps. Return the share of the start's infeasibility that is `left`: 0 when done, and −1 if stuck."""
    point, slacks, multipliers = iterate
    count = len(slacks)
    factors = newton.empty_factors(problem, len(point))
    step = Iterate(np.zeros(len(point)), np.zeros(len(multipliers)), np.zeros(len(multipliers)))
    stiffnesses = np.zeros(count)
    products = np.zeros(count)
    misses = np.zeros(len(multipliers))
    forces = np.zeros(len(point))
    local = len(multipliers) - n_coupling(problem)

    for _ in range(steps):
        gap = _gap(problem, iterate, step, 0.0)
        if gap <= tol and left <= _FEASIBLE:
            return 0.0
        apply_local(problem, point, misses)
        apply_coupling(problem, point, misses[local:])
        for row in range(count):
            misses[row] += problem.constants[row] - slacks[row]
            stiffnesses[row] = multipliers[row] / slacks[row]
            products[row] = problem.weights[row]
        newton.factorise(problem, stiffnesses, factors, forces)

        _direction(problem, iterate, factors, misses, products, forces, step)
        reach = min(1.0, _longest(iterate, step))
        centre = max(min(1.0, _gap(problem, iterate, step, reach) / gap) ** 3 * gap, tol / 10) / count
        for row in range(count):
            second_order = reach * step.slacks[row] * step.multipliers[row]
            products[row] = max(problem.weights[row], centre) - second_order
            if problem.weights[row] > centre:
                products[row] = max(products[row], problem.weights[row] / 4)
        _direction(problem, iterate, factors, misses, products, forces, step)
        length = min(1.0, 0.99 * _longest(iterate, step))
        if length < max(0.1, reach / 2):  # The corrector has misled, so make for the central path.
            for row in range(count):
                products[row] = max(problem.weights[row], centre, 0.3 * gap / count)
            _direction(problem, iterate, factors, misses, products, forces, step)
            length = min(1.0, 0.9 * _longest(iterate, step))

        if not (length > 1e-9 and _gap(problem, iterate, step, length) < 1e30):
            return -1.0
        for place in range(len(point)):
            point[place] += length * step.point[place]
        for row in range(count):
            slacks[row] += length * step.slacks[row]
        for row in range(len(multipliers)):
            multipliers[row] += length * step.multipliers[row]
        left = max(left * (1 - length), 1e-300)
    return left


@inner(fastmath=FAST)
def _direction(
    problem: Problem,
    iterate: Iterate,
    factors: newton.Factors,
    misses: Floats,
    products: Floats,
    forces: Floats,
    step: Iterate,
) -> None:
    """Write Newton's `step` towards rows that hold, forces that balance, and slacks times multipliers of `products`."""
    point, slacks, multipliers = iterate
    local = len(multipliers) - n_coupling(problem)
    pulls = step.multipliers
    needs = step.slacks
    for row in range(local):
        pulls[row] = (products[row] - multipliers[row] * misses[row]) / slacks[row]
    for row in range(local, len(multipliers)):
        needs[row] = -misses[row]
    for row in range(local, len(slacks)):
        needs[row] += products[row] / multipliers[row] - slacks[row]
    local_forces(problem, pulls, forces)
    add_coupling_forces(problem, multipliers[local:], forces)
    first_reward = len(point) - len(problem.curvatures)
    for reward in range(len(problem.curvatures)):
        forces[first_reward + reward] -= problem.curvatures[reward] * point[first_reward + reward]
    newton.solve(problem, factors, forces, needs[local:], step.point, step.multipliers[local:])

    apply_local(problem, step.point, step.slacks)
    for row in range(local):
        step.slacks[row] += misses[row]
        step.multipliers[row] = (products[row] - multipliers[row] * step.slacks[row]) / slacks[row] - multipliers[row]
    for row in range(local, len(slacks)):
        step.slacks[row] = (products[row] - slacks[row] * step.multipliers[row]) / multipliers[row] - slacks[row]


@inner(fastmath=FAST)
def _gap(problem: Problem, iterate: Iterate, step: Iterate, length: float) -> float:
    """The duality gap after this `length` of `step`, if the rows hold there."""
    gap = 0.0
    for row in range(len(iterate.slacks)):
        slack = iterate.slacks[row] + length * step.slacks[row]
        multiplier = iterate.multipliers[row] + length * step.multipliers[row]
        weight = problem.weights[row]
        # A logarithm's part of the gap is of second order in its error.
        gap += (slack * multiplier - weight) ** 2 / (abs(slack * multiplier) + weight + 1e-300)
    return gap


@inner(fastmath=FAST)
def _longest(iterate: Iterate, step: Iterate) -> float:
    """The length of `step` at which a slack or a multiplier reaches 0."""
    fastest = 1e-300
    for row in range(len(iterate.slacks)):
        fastest = max(fastest, -step.slacks[row] / iterate.slacks[row])
        fastest = max(fastest, -step.multipliers[row] / iterate.multipliers[row])
    return 1 / fastest
