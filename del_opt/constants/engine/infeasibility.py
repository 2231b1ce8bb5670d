"""Whether a user's constraints leave the master LP with no solution, and which rows are to blame."""

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats
from del_opt.errors import InfeasibleError
from del_opt.formulations.programme import LinearProgramme
from del_opt.solvers import highs
from del_opt.solvers.checked import solve_checked
from del_opt.solvers.scaled import in_units

_LEAST_BREACH = 1e-8
_SHOWN = 5


def require_feasible(programme: LinearProgramme, units: Floats) -> None:
    """Raise an `InfeasibleError` if it is proved that no rates meet all rows. `units` are about the rates' sizes."""
    constraints = programme.constraints
    assert constraints is not None
    scaled, _ = in_units(programme._problem(), units)
    values, duals = solve_checked(_nearest_to_feasible(scaled))
    if values[-1] >= 1 - _LEAST_BREACH:
        return

    of_information, _, of_constraints = programme._by_kind(np.abs(duals) > 1e-9 * np.abs(duals).max())
    names = [constraints.names[row] for row in np.flatnonzero(of_constraints)]
    pairs = dict.fromkeys(programme.lifted[np.flatnonzero(of_information)].tolist())
    blamed = f"row(s) {', '.join(map(repr, names[:_SHOWN]))}{' and more' * (len(names) > _SHOWN)}"
    if not pairs:
        raise InfeasibleError(f"the constraints are infeasible: no rates meet {blamed}")
    lifted = " or ".join(map(programme.question.mdp.pair_name, list(pairs)[:_SHOWN]))
    raise InfeasibleError(
        f"the constraints are infeasible: under {blamed}, no rates give enough information to rule out that {lifted} "
        "beats optimal play. Loosen them, or use a structure in which other pairs tell of it."
    )


def _nearest_to_feasible(problem: highs.Problem) -> highs.Problem:
    """The greatest share t ≤ 1 of each row's demand that can be met. A row has a demand if rates of 0 break it."""
    demands = np.where(problem.row_low > 0, problem.row_low, np.minimum(problem.row_high, 0))
    return highs.Problem(
        costs=np.append(0 * problem.costs, -1),
        matrix=sparse.hstack([problem.matrix, sparse.csr_array(-demands[:, None])], format="csr"),
        row_low=problem.row_low - demands,
        row_high=problem.row_high - demands,
        low=np.append(problem.low, 0),
        high=np.append(problem.high, 1),
    )
