"""Whether a user's constraints leave the master LP with no solution, and which rows are to blame.

By Farkas' lemma, it has none if some mix of its rows demands more than 0 and has no positive coefficient. Rounding
gives a cut a trace of KL at pairs that it need not change, so a mix counts if it could be met only by huge rates.
"""

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats
from del_opt.errors import InfeasibleError
from del_opt.formulations.programme import LinearProgramme
from del_opt.solvers import highs
from del_opt.solvers.scaled import in_units, solve_in_units

_MOST_UNITS = 1e6
_SHOWN = 5


def require_feasible(programme: LinearProgramme, units: Floats) -> None:
    """Raise an `InfeasibleError` if that is proved. `units` are about the sizes of the rates with no constraints."""
    constraints = programme.constraints
    assert constraints is not None
    problem, _ = in_units(programme._problem(), units)
    mix = _most_demanding_mix(problem)
    used = np.flatnonzero(mix)
    terms = mix[used] * np.where(mix > 0, problem.row_low, problem.row_high)[used]
    if not terms.sum() - 1e-12 * np.abs(terms).sum() > _MOST_UNITS * (problem.matrix.T @ mix).max(initial=0):
        return

    of_information, _, of_constraints = programme._by_kind(np.abs(mix) > 1e-6 * np.abs(mix).max())
    names = [constraints.names[row] for row in np.flatnonzero(of_constraints)]
    pairs = dict.fromkeys(programme.lifted[np.flatnonzero(of_information)].tolist())
    blamed = f"row(s) {', '.join(map(repr, names[:_SHOWN]))}{' and more' * (len(names) > _SHOWN)}"
    if not pairs:
        raise InfeasibleError(f"the constraints are infeasible: no rates meet {blamed}")
    lifted = " or ".join(map(programme.question.mdp.pair_name, list(pairs)[:_SHOWN]))
    raise InfeasibleError(
        f"the constraints are infeasible: under {blamed}, a learner cannot rule out that {lifted} beats optimal play, "
        "even with a million times the usual rates. Loosen them, or use a structure in which other pairs tell of it."
    )


def _most_demanding_mix(problem: highs.Problem) -> Floats:
    """The duals of the greatest share t ≤ 1 of each row's demand that can be met. A demand is what rates of 0 lack."""
    demands = np.where(problem.row_low > 0, problem.row_low, np.minimum(problem.row_high, 0))
    matrix = problem.matrix.copy()
    matrix.data[np.abs(matrix.data) < 0.01 / _MOST_UNITS] = 0
    nearest = highs.Problem(
        costs=np.append(0 * problem.costs, -1),
        matrix=sparse.hstack([matrix, sparse.csr_array(-demands[:, None])], format="csr"),
        row_low=problem.row_low - demands,
        row_high=problem.row_high - demands,
        low=np.append(problem.low, 0),
        high=np.append(problem.high, 1),
    )
    _, duals = solve_in_units(nearest, np.ones(len(nearest.costs)))
    return np.where(np.isfinite(np.where(duals > 0, problem.row_low, problem.row_high)), duals, 0)
