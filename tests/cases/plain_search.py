"""A bracket on K for a convex structure and Bernoulli rewards, by plain cutting planes in CVXPY.

Any confusing MDPs give an LP whose value is at most K. Any rates, divided by the least information that they give
against a confusing MDP, are feasible. Both ends trust the cone solver, and are good to about 1e-6.
"""

import warnings
from itertools import product

import cvxpy as cp
import numpy as np
from scipy.optimize import linprog
from scipy.special import rel_entr

WIDTH = 3e-6
"""Relative. It leaves room for the cone solver's error within the 1e-5 to which an end is good."""


class NearestModel:
    """min Σ η KL over the MDPs that meet `constraints`, keep the optimal pairs, and lift one pair to its target."""

    def __init__(self, mdp, constraints):
        self.mdp = mdp
        self.free = free = mdp.gaps > 0
        self.rows = cp.Variable(mdp.rows.shape, nonneg=True)
        self.means = cp.Variable(len(mdp.rewards))
        self.rates = cp.Parameter(free.sum(), nonneg=True)
        self.chosen = cp.Parameter(len(mdp.rewards))
        of_rows = cp.sum(cp.rel_entr(mdp.rows[free], self.rows[free]), axis=1)
        of_wins = cp.rel_entr(mdp.rewards[free], self.means[free])
        of_misses = cp.rel_entr(1 - mdp.rewards[free], 1 - self.means[free])
        conditions = [
            cp.sum(self.rows[free], axis=1) == 1,
            self.rows[~free] == mdp.rows[~free],
            self.means[~free] == mdp.rewards[~free],
            self.chosen @ (self.means + self.rows @ mdp.bias - mdp.values - mdp.gaps) >= 0,
            *constraints(self.rows, self.means),
        ]
        self.problem = cp.Problem(cp.Minimize(self.rates @ (of_rows + of_wins + of_misses)), conditions)

    def divergences(self, pair, rates):
        """The nearest model's KL at each suboptimal pair, or None if `pair` cannot reach its target."""
        mdp = self.mdp
        self.chosen.value = np.eye(len(mdp.gaps))[pair]
        self.rates.value = rates
        if not self.solve():
            return None
        # The solver's own KL is off by about 1e-8, which is too much beside a small gap. So take the KL of its
        # model, made into exact laws that exactly reach the target.
        rows = self.rows.value / self.rows.value.sum(axis=1, keepdims=True)
        means = self.means.value
        stretch = mdp.gaps[pair] / (means[pair] + rows[pair] @ mdp.bias - mdp.values[pair])
        if abs(stretch - 1) > 1e-3:
            raise RuntimeError("the cone solver's model misses its target")
        rows = np.clip(mdp.rows + stretch * (rows - mdp.rows), 0, 1)
        means = np.clip(mdp.rewards + stretch * (means - mdp.rewards), 0, 1)
        of_rewards = rel_entr(mdp.rewards, means) + rel_entr(1 - mdp.rewards, 1 - means)
        return (rel_entr(mdp.rows, rows).sum(axis=1) + of_rewards)[self.free]

    def solve(self):
        """Whether there is a model. Where Clarabel stalls, shorter steps or a looser tolerance get through."""
        for tol, step in product((1e-8, 1e-7), (0.99, 0.9, 0.7, 0.5)):
            try:
                with warnings.catch_warnings(action="ignore"):
                    self.problem.solve(cp.CLARABEL, max_step_fraction=step, tol_gap_abs=tol, tol_feas=tol)
            except cp.SolverError:
                continue
            if self.problem.status in (cp.OPTIMAL, cp.INFEASIBLE):
                return self.problem.status == cp.OPTIMAL
        raise RuntimeError("the cone solver failed")


def bracket(mdp, constraints):
    """[lower, upper]. `constraints` takes CVXPY variables for the rows and the mean rewards."""
    if not mdp.recurrent.all():
        raise ValueError("K has no upper end unless optimal play reaches every state")
    nearest = NearestModel(mdp, constraints)
    costs = mdp.gaps[mdp.gaps > 0]
    query = 1 / costs**2
    cuts = []
    upper = np.inf
    for _ in range(200):
        found = [nearest.divergences(pair, query) for pair in mdp.liftable]
        found = [cut for cut in found if cut is not None]
        if not found:
            return [0.0, 0.0]
        cuts += found
        feasible = query / min(cut @ query for cut in found)
        if costs @ feasible < upper:
            best = feasible
            upper = costs @ feasible
        master = linprog(costs, -np.array(cuts), -np.ones(len(cuts)))
        if upper - master.fun <= WIDTH * master.fun:
            return sorted([master.fun, upper])
        query = (master.x + best) / 2
    raise RuntimeError("the cutting planes did not converge")
