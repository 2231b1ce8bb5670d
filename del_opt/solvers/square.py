"""Covering LPs whose optimal basis is nearly known: most rows bind, each with a column of its own.

The simplex method would take a step for each row. Here that square system is factorised once. In its coordinates the
variables are the rows' surpluses and the other columns, and the constraints are the signs of the own columns and the
other rows. Few of either matter, so they are generated when they are needed, for a small dense LP.
"""

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints
from del_opt._support.budget import Budget
from del_opt._support.cutoff import optional
from del_opt._support.factors import LU
from del_opt.errors import SolverError
from del_opt.solvers import highs

_MOST_ROUNDS = 400  # Where one row's leaving frees the next, there are many cheap ones.
_MOST_NEGATIVE = 0.1  # the share of the own columns that may start below 0
_AT_ONCE = 300
_MOST_GENERATED = 0.6  # as a share of the rows; past it, the guess was poor
_TOL = 1e-10
_DENSE = 0.1  # the share of non-zeros from which a dense LU is the faster
_DEPENDENT = "the rows are dependent on their own columns"


def solve_near_square(own: Ints, budget: Budget, problem: highs.Problem) -> tuple[Floats, Floats]:
    """A `highs.Solve`, given the `own` column of each row. Costs and the rows' greatest entries are 1.

    If it must stop or gives up, it returns the point and the duals that it has, which are as unchecked as ever.
    It raises `OutOfTime` if there is no time to factorise.
    """
    needs = problem.row_low
    with optional():
        square = _Square(own, problem.costs, problem.matrix, needs)
    if np.count_nonzero(square.start < 0) > _MOST_NEGATIVE * len(needs):
        raise SolverError("the optimum is far from the square system's solution")
    small = _SmallProgramme(square)
    point = square.start
    duals, reduced_costs = square.priced(small.constraints, np.zeros(0))
    for _ in range(_MOST_ROUNDS):
        broken = _worst(square.surpluses(point) / square.sizes, small.constraints)
        entering = _worst(reduced_costs, small.variables)
        is_poor_guess = len(small.variables) + len(small.constraints) > _MOST_GENERATED * len(needs)
        if not (len(broken) or len(entering)) or is_poor_guess or budget.is_spent:
            break
        small.add(entering, broken)
        try:
            point, multipliers = small.solve(budget)
        except SolverError:
            break
        duals, reduced_costs = square.priced(small.constraints, multipliers)
    return point, duals


def _worst(values: Floats, known: Ints) -> Ints:
    """The most negative ones that are not known, in rising order of their numbers."""
    found = np.setdiff1d(np.flatnonzero(values < -_TOL), known)
    return np.sort(found[np.argsort(values[found])[:_AT_ONCE]])


class _Factors:
    """An LU in an order that keeps it in a band. SuperLU's own orders take seconds, and hold up every other thread."""

    def __init__(self, matrix: sparse.csc_array) -> None:
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        if matrix.nnz > _DENSE * matrix.shape[0] ** 2:
            self._order: Ints | slice = slice(None)
            self._lu = LU(matrix.toarray(order="F"))
        else:
            self._order = reverse_cuthill_mckee(matrix)
            self._lu = LU(matrix[self._order][:, self._order], permc_spec="NATURAL", diag_pivot_thresh=0.01)
        if self._lu.is_singular:
            raise SolverError(_DEPENDENT)

    def solve(self, sides: Floats, *, transposed: bool = False) -> Floats:
        found = np.empty(sides.shape)
        found[self._order] = self._lu.solve(sides[self._order], transposed=transposed)
        return found


class _Square:
    """Variables and constraints are numbered alike: first one for each row of the square, and then the others."""

    def __init__(self, own: Ints, costs: Floats, matrix: sparse.csr_array, needs: Floats) -> None:
        self.costs = costs
        self.matrix = matrix
        self.columns, from_the_end = np.unique(own[::-1], return_index=True)
        self.rows = len(own) - 1 - from_the_end  # Of rows with the same own column, the last is the best guess.
        self.other_rows = np.setdiff1d(np.arange(len(needs)), self.rows)
        self.other_columns = np.setdiff1d(np.arange(len(costs)), self.columns)
        by_columns = matrix[self.rows].tocsc()
        self._others = by_columns[:, self.other_columns]
        self._factors = _Factors(by_columns[:, self.columns])

        signs = sparse.eye_array(len(costs), format="csr")[self.columns]
        self.constraints = sparse.vstack([signs, matrix[self.other_rows]], format="csr")
        self._bounds = np.append(np.zeros(len(self.rows)), needs[self.other_rows])
        self.sizes = needs[np.append(self.rows, self.other_rows)]
        self.most = needs.sum()
        """No variable is greater at an optimum."""
        self.start = np.zeros(len(costs))
        self.start[self.columns] = self._factors.solve(needs[self.rows])
        self.start_surpluses = self.surpluses(self.start)

    def surpluses(self, point: Floats) -> Floats:
        return self.constraints @ point - self._bounds

    def directions(self, variables: Ints) -> Floats:
        """How all columns move with each of these variables, which are in rising order."""
        count = len(self.rows)
        of_rows = variables[variables < count]
        of_columns = variables[variables >= count] - count
        pushes = np.zeros((count, len(variables)), order="F")
        pushes[of_rows, np.arange(len(of_rows))] = 1
        pushes[:, len(of_rows) :] = -self._others[:, of_columns].toarray()
        moves = np.zeros((len(self.costs), len(variables)))
        moves[self.columns] = self._factors.solve(pushes)
        moves[self.other_columns[of_columns], np.arange(len(of_rows), len(variables))] = 1
        return moves

    def blocking(self, directions: Floats) -> Ints:
        """The constraint that each direction meets first."""
        speeds = self.constraints @ directions / np.maximum(self.start_surpluses, _TOL * self.sizes)[:, None]
        return speeds.argmin(axis=0)

    def priced(self, constraints: Ints, multipliers: Floats) -> tuple[Floats, Floats]:
        """The duals of all rows, and the reduced cost of each variable."""
        on_all = np.zeros(len(self._bounds))
        on_all[constraints] = multipliers
        duals = np.zeros(self.matrix.shape[0])
        duals[self.other_rows] = on_all[len(self.rows) :]
        duals[self.rows] = self._factors.solve((self.costs - on_all @ self.constraints)[self.columns], transposed=True)
        return duals, np.append(duals[self.rows], (self.costs - duals @ self.matrix)[self.other_columns])


class _SmallProgramme:
    """The LP in the variables and constraints generated so far, kept in HiGHS from one round to the next.

    Any constraint can be met at a cost of 1 a unit, as in the whole LP, so there is always a solution.
    """

    def __init__(self, square: _Square) -> None:
        self.square = square
        self.variables = np.zeros(0, np.int64)
        self.constraints = np.zeros(0, np.int64)
        self._directions = np.zeros((len(square.costs), 0))
        self._places = np.zeros(0, np.int64)  # of the variables, among the solver's columns
        self._solver = highs.new_solver()
        for option, value in highs.FOR_DENSE_ROWS.items():
            self._solver.setOptionValue(option, value)

    def add(self, variables: Ints, constraints: Ints) -> None:
        square = self.square
        directions = square.directions(variables)
        self._places = np.append(self._places, self._solver.getNumCol() + np.arange(len(variables)))
        moves = square.constraints[self.constraints] @ directions
        highs.add_columns(self._solver, square.costs @ directions, square.most, sparse.csc_array(moves))
        self.variables = np.append(self.variables, variables)
        self._directions = np.hstack([self._directions, directions])

        constraints = np.setdiff1d(np.append(constraints, square.blocking(directions)), self.constraints)
        count = len(constraints)
        first = self._solver.getNumCol()
        highs.add_columns(self._solver, np.ones(count), np.inf, sparse.csc_array((len(self.constraints), count)))
        rows = np.hstack([np.zeros((count, first)), np.eye(count)])
        rows[:, self._places] = square.constraints[constraints] @ self._directions
        highs.add_rows(self._solver, -square.start_surpluses[constraints], sparse.csr_array(rows))
        self.constraints = np.append(self.constraints, constraints)

    def solve(self, budget: Budget) -> tuple[Floats, Floats]:
        """The point in the whole LP, and the constraints' multipliers."""
        values, multipliers = highs.run(self._solver, budget, nearly=True)
        if len(multipliers) != len(self.constraints):  # HiGHS refuses rows with huge entries.
            raise SolverError(_DEPENDENT)
        return self.square.start + self._directions @ values[self._places], multipliers
