"""A run of similar covering LPs, with HiGHS started from the basis of the last one."""

import highspy
import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt.solvers import highs
from del_opt.solvers.covering import solve_covering

_STATUS = {False: highspy.HighsBasisStatus.kLower, True: highspy.HighsBasisStatus.kBasic}


def cheapest_cover(
    costs: Floats, weights: Floats, rows: Ints, columns: Ints, solve: highs.Solve | None, memory: dict[str, np.ndarray]
) -> Floats:
    """argmin costs·η subject to weights @ η ≥ 1, where `rows` and `columns` name each by its pair.

    The basis is kept in `memory` and not in a solver, so that a saved agent goes on to the same vertices.
    """

    def from_last_basis(problem: highs.Problem) -> tuple[Floats, Floats]:
        solver = highs.new_solver()
        solver.setOptionValue("presolve", "off")
        highs.load(solver, problem)
        # Taken out, so that the second try of `solve_covering` after a failure starts cold.
        used = np.isin(columns, memory.pop("used_columns", []))
        tight = np.isin(rows, memory.pop("tight_rows", []))
        if used.any() and tight.any():
            solver.setBasis(_basis(used, tight))
        rates, duals = highs.run(solver)
        memory["used_columns"] = columns[rates > 0]
        memory["tight_rows"] = rows[duals > 0]
        return rates, duals

    # By hand, since SciPy's conversion of a small dense matrix takes as long as the solve.
    owners, places = np.nonzero(weights)
    indptr = np.searchsorted(owners, np.arange(len(rows) + 1))
    matrix = sparse.csr_array((weights[owners, places], places, indptr), shape=weights.shape)

    rows_share_a_variable = np.bincount(places).max() > 1
    if solve is None and rows_share_a_variable:
        return solve_covering(costs, matrix, from_last_basis).rates
    return solve_covering(costs, matrix, solve).rates


def _basis(used: Bools, tight: Bools) -> highspy.HighsBasis:
    """Rows and columns come and go, and a basis needs as many used columns as tight rows."""
    size = min(used.sum(), tight.sum())
    basic_columns = used & (used.cumsum() <= size)
    basic_rows = ~tight | (tight.cumsum() > size)
    basis = highspy.HighsBasis()
    basis.col_status = [_STATUS[basic] for basic in basic_columns.tolist()]
    basis.row_status = [_STATUS[basic] for basic in basic_rows.tolist()]
    return basis
