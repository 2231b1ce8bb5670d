"""The oracle's covering LP, with HiGHS started from the basis of the last one."""

import highspy
import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints
from del_opt.solvers import highs
from del_opt.solvers.covering import solve_covering

_STATUS = (highspy.HighsBasisStatus.kLower, highspy.HighsBasisStatus.kBasic)


def cheapest_cover(
    costs: Floats, weights: Floats, rows: Ints, columns: Ints, backend: str, memory: dict[str, np.ndarray]
) -> Floats:
    """argmin costs·η subject to weights @ η ≥ 1, where `rows` and `columns` name each by its pair.

    The basis is kept in `memory` and not in a solver, so that a saved agent goes on to the same vertices.
    """

    def from_last_basis(costs: Floats, matrix: sparse.csr_array, needs: Floats) -> tuple[Floats, Floats]:
        solver = highs.new_solver()
        solver.setOptionValue("presolve", "off")
        highs.load(solver, highs.Problem.covering(costs, matrix, needs))
        # Taken out, so that the second try of `solve_covering` after a failure starts cold.
        used = np.isin(columns, memory.pop("used_columns", []))
        tight = np.isin(rows, memory.pop("tight_rows", []))
        # Rows and columns come and go, and a basis needs as many used columns as tight rows.
        if size := min(used.sum(), tight.sum()):
            basis = highspy.HighsBasis()
            basis.col_status = [_STATUS[basic] for basic in (used & (used.cumsum() <= size)).tolist()]
            basis.row_status = [_STATUS[basic] for basic in (~tight | (tight.cumsum() > size)).tolist()]
            solver.setBasis(basis)
        rates, duals = highs.run(solver)
        memory.update(used_columns=columns[rates > 0], tight_rows=rows[duals > 0])
        return rates, duals

    # By hand, since SciPy's conversion of a small dense matrix takes as long as the solve.
    owners, places = np.nonzero(weights)
    indptr = np.searchsorted(owners, np.arange(len(rows) + 1))
    matrix = sparse.csr_array((weights[owners, places], places, indptr), shape=weights.shape)
    warm = backend == "highs" and np.bincount(places).max() > 1
    return solve_covering(costs, matrix, from_last_basis if warm else backend).rates
