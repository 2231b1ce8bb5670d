"""The oracle's covering LP, with HiGHS started from the basis of the last one."""

import highspy
import numpy as np
from scipy import sparse

from del_opt.arrays import Floats, Ints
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
        if "used_columns" in memory:
            basis = highspy.HighsBasis()
            basis.alien = True  # rows and columns come and go, so HiGHS has to mend it
            basis.col_status = [_STATUS[used] for used in np.isin(columns, memory["used_columns"]).tolist()]
            basis.row_status = [_STATUS[not tight] for tight in np.isin(rows, memory["tight_rows"]).tolist()]
            solver.setBasis(basis)
        rates, duals = highs.run(solver)
        memory.update(used_columns=columns[rates > 0], tight_rows=rows[duals > 0])
        return rates, duals

    warm = backend == "highs" and np.count_nonzero(weights, axis=0).max() > 1
    return solve_covering(costs, sparse.csr_array(weights), from_last_basis if warm else backend).rates
