"""Plain versions of our methods, which share no code with them. Benchmarks time them, and tests trust them."""

import warnings

import cvxpy as cp
import numpy as np
from scipy.optimize import brentq, linprog


def scalar_k_inf(row, reward, bias, target):
    """K_inf of one pair with a Bernoulli reward, by nested SciPy root-finders."""
    if reward + row @ bias >= target:
        return 0.0
    if target >= 1 + bias.max():
        return np.inf

    def tilted(chances, values, top, multiplier):
        depths = top - values

        def surplus(floor):
            return (chances / (floor + multiplier * depths)).sum() - 1

        floor = 0.0 if surplus(1e-300) <= 0 else brentq(surplus, 1e-300, 1 + 1e-9, xtol=1e-15)
        ratios = floor + multiplier * depths
        return top - (chances / ratios) @ depths, chances @ np.log(ratios)

    coin = np.array([1 - reward, reward])
    laws = [(row[row > 0], bias[row > 0], bias.max()), (coin[coin > 0], np.arange(2.0)[coin > 0], 1.0)]
    top = 2 / (1 + bias.max() - target)
    multiplier = brentq(lambda each: sum(tilted(*law, each)[0] for law in laws) - target, 1e-12, top, xtol=1e-14)
    return sum(tilted(*law, multiplier)[1] for law in laws)


def scalar_constant(rows, rewards, solved, distances=None):
    """K with no structure, or the envelope LP's value for the matrix of ℓ, one K_inf at a time."""
    gaps = solved.gaps.ravel()
    targets, pairs = solved.gain + np.repeat(solved.bias, solved.gaps.shape[1]), np.flatnonzero(gaps > 0)
    if distances is None:
        return sum(gaps[j] / scalar_k_inf(rows[j], rewards[j], solved.bias, targets[j]) for j in pairs)
    values, weights = rewards + rows @ solved.bias, []
    for j in pairs:
        levels = targets[j] - (1 + solved.span / 2) * distances[j]
        if (levels[gaps == 0] <= values[gaps == 0] + 1e-12).all():
            weights.append([scalar_k_inf(rows[i], rewards[i], solved.bias, levels[i]) for i in pairs])
    yields = np.array(weights)[np.isfinite(weights).all(axis=1)] / gaps[pairs]
    return linprog(np.ones(len(pairs)), -yields / yields.max(axis=1, keepdims=True), -1 / yields.max(axis=1)).fun


def lipschitz_constraints(distances, of_rewards=None):
    """CVXPY constraints for a matrix of ℓ, without those that cannot bind or that two shorter ones imply."""

    def edges(limits, idle):
        through, longer = limits[:, :, None] + limits, np.maximum(limits[:, :, None], limits)
        implied = ((through <= limits[:, None] + 1e-12) & (longer < limits[:, None])).any(axis=1)
        return np.nonzero(np.triu(~implied & (limits < idle), 1))

    def constraints(rows, means):
        (i, j), (k, m) = edges(distances, 2), edges(*((distances, 1) if of_rewards is None else (of_rewards, np.inf)))
        limits = distances if of_rewards is None else of_rewards
        found = [cp.sum(cp.abs(rows[i] - rows[j]), axis=1) <= distances[i, j]] if len(i) else []
        return found + ([cp.abs(means[k] - means[m]) <= limits[k, m]] if len(k) else [])

    return constraints


def plain_cutting_planes(rows, rewards, solved, parts, tol, sigma=None):
    """A bracket on K that solves every full subproblem in every round. `parts` make the constraints of a union.

    Rewards are Bernoulli on [0, 1], or Gaussian if `sigma` is given.
    """
    gaps, bias = solved.gaps.ravel(), solved.bias
    free = np.flatnonzero(gaps > 0)
    new_rows, new_means = cp.Variable(rows.shape, nonneg=True), cp.Variable(len(rewards))
    rates, chosen, target = cp.Parameter(len(free), nonneg=True), cp.Parameter(len(rewards)), cp.Parameter()
    divergences = cp.sum(cp.rel_entr(rows[free], new_rows[free]), axis=1)
    shared = [
        cp.sum(new_rows[free], axis=1) == 1,
        new_rows[gaps == 0] == rows[gaps == 0],
        new_means[gaps == 0] == rewards[gaps == 0],
        chosen @ (new_means + new_rows @ bias) >= target,
    ]
    if sigma is None:
        divergences += cp.rel_entr(rewards[free], new_means[free]) + cp.rel_entr(1 - rewards[free], 1 - new_means[free])
    else:
        divergences += cp.square(rewards[free] - new_means[free]) / (2 * sigma**2)
    bounds = cp.Variable(len(free))
    problems = [
        cp.Problem(cp.Minimize(rates @ bounds), [bounds >= divergences, *shared, *part(new_rows, new_means)])
        for part in parts
    ]

    def nearest(problem, pair):
        chosen.value = np.eye(len(rewards))[pair]
        target.value = rewards[pair] + rows[pair] @ bias + gaps[pair] * (1 + 1e-6)
        for fraction in (0.99, 0.9, 0.7):
            try:
                with warnings.catch_warnings(action="ignore"):
                    problem.solve(cp.CLARABEL, max_step_fraction=fraction)
                return None if "infeasible" in problem.status else np.maximum(bounds.value, 0)
            except cp.SolverError:
                continue
        raise RuntimeError("the baseline's cone solver failed")

    query, cuts, upper = 1 / gaps[free] ** 2, [], np.inf
    for _ in range(200):
        rates.value = query
        found = [cut for problem in problems for pair in free if (cut := nearest(problem, pair)) is not None]
        if not found:
            return 0.0, 0.0
        cuts += found
        if gaps[free] @ (feasible := query / min(cut @ query for cut in found)) < upper:
            best, upper = feasible, gaps[free] @ feasible
        master = linprog(gaps[free], -np.array(cuts), -np.ones(len(cuts)))
        if upper - master.fun <= tol * master.fun:
            return master.fun, upper
        query = 0.7 * master.x + 0.3 * best
    raise RuntimeError("the baseline did not converge")
