"""Solvers for the matrix I − (1 − leak) P of a chain.

The bias is 0 at one state of each class, its anchor. That frees the anchor's column to carry the class's gain.
"""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cache

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from del_opt._support.arrays import Floats, Ints
from del_opt._support.blas_threads import one_blas_thread
from del_opt._support.cutoff import check_time
from del_opt._support.factors import LU
from del_opt.errors import SolverError
from del_opt.planning.chain import Chain
from del_opt.planning.preconditioner import IncompleteElimination

SINGULAR = "a policy's chain is so close to falling apart that its bias is lost in double precision"
_ALWAYS_DENSE = 200  # states
_NEVER_DENSE = 5_000
_WORTH_THREADS = 2_000
_WORTH_TUNING = 20_000
_KRYLOV_STEPS = 150
_PRECONDITIONED_STEPS = 25
_LONGEST_WAIT = 1e8  # steps
_NEGLIGIBLE = (1e-2, 1e-5)  # what `IncompleteElimination` leaves out, at the first attempt and at the second

Solve = Callable[[Floats, float], Floats]
"""From a right side of size 1, and the share of it that an iterative method may leave, to the solution."""


class LinearSystems:
    """Solves the systems of one MDP's chains, and remembers which method suits them."""

    def __init__(self) -> None:
        self._krylov_works = True

    def solver(self, chain: Chain, anchors: Ints, gain_columns: Ints, leak: float, transposed: bool = False) -> Solve:
        """A function that solves the chain's system. `gain_columns` has the anchor whose gain each state is charged."""
        size = chain.n_states
        moves = np.where(chain.sources == chain.targets, 0, (1 - leak) * chain.chances)
        # 1 − p(x|x) as a sum of the other entries: the subtraction would lose a slow chain's rates.
        diagonal: np.ndarray = leak + np.bincount(chain.sources, moves, size)

        well_filled = len(moves) > size**2 / 20
        if size <= _ALWAYS_DENSE or (well_filled and size <= _NEVER_DENSE):
            return _dense_solver(_dense_matrix(chain, moves, diagonal, anchors, gain_columns), transposed)
        matrix = _sparse_matrix(chain, moves, diagonal, anchors, gain_columns)
        return self._sparse_solver(matrix, transposed, _is_long_and_thin(chain))

    def solver_near(self, heights: Floats, chain: Chain, anchors: Ints, gain_columns: Ints, leak: float) -> Solve:
        """`solver`, for a chain whose bias is roughly `heights`."""
        return self.solver(chain, anchors, gain_columns, leak)

    def _sparse_solver(self, matrix: sparse.csr_array, transposed: bool, thin: bool) -> Solve:
        """Well-connected chains fill an LU in but suit a Krylov method; thin ones are the reverse."""
        factors = None
        system = matrix.T.tocsr() if transposed else matrix

        def solve(right: Floats, share: float) -> Floats:
            nonlocal factors
            if self._krylov_works:
                solution = _krylov_solution(system, right, share, thin)
                if solution is not None:
                    return solution
                self._krylov_works = False
            if factors is None:  # The gain's full column costs nothing, but as a row it would fill the factors in.
                factors = _sparse_factors(matrix, thin)
            return factors.solve(right, transposed=transposed)

        return solve


class PreconditionedSystems(LinearSystems):
    """For chains that take many steps to cross, on which a Krylov method needs `IncompleteElimination`.

    If that is not enough, a system with a leak is solved as any other, and one without raises `SolverError`. So it
    does if play can linger very long away from the anchors: the level of h there rests on gains that nearly tie,
    which only exact solves with a discount tell apart.
    """

    def solver_near(self, heights: Floats, chain: Chain, anchors: Ints, gain_columns: Ints, leak: float) -> Solve:
        shape = (chain.n_states, chain.n_states)
        no_rewards = np.zeros(chain.n_states)

        def times(unknowns: Floats) -> Floats:
            bias = unknowns.copy()
            bias[anchors] = 0
            return unknowns[gain_columns] + leak * bias - chain.advantages(no_rewards, bias, leak)

        @cache
        def inverse(negligible: float) -> linalg.LinearOperator | None:
            rough = IncompleteElimination(chain, anchors, gain_columns, leak, heights, negligible)
            if not leak and not rough.longest_wait <= _LONGEST_WAIT:  # A move that was left out may be the way on.
                return None
            return linalg.LinearOperator(shape, rough.solve, dtype=float)

        @cache
        def plain() -> Solve:
            return self.solver(chain, anchors, gain_columns, leak)

        def solve(right: Floats, share: float) -> Floats:
            matrix = linalg.LinearOperator(shape, times, dtype=float)
            with np.errstate(all="ignore"), one_blas_thread():
                for preconditioner in filter(None, map(inverse, _NEGLIGIBLE)):
                    found, _ = linalg.bicgstab(
                        matrix, right, rtol=share, maxiter=_PRECONDITIONED_STEPS, M=preconditioner
                    )
                    if np.linalg.norm(times(found) - right) < max(2 * share, 1e-5) * np.linalg.norm(right):
                        return found
            if not leak:
                raise SolverError("the iterative solve did not come near")
            return plain()(right, share)

        return solve


def _dense_matrix(chain: Chain, moves: Floats, diagonal: Floats, anchors: Ints, gain_columns: Ints) -> Floats:
    states = np.arange(chain.n_states)
    matrix = np.zeros((chain.n_states, chain.n_states), order="F")
    matrix[chain.sources, chain.targets] = -moves
    matrix[states, states] = diagonal
    matrix[:, anchors] = 0
    matrix[states, gain_columns] = 1
    return matrix


def _dense_solver(matrix: Floats, transposed: bool) -> Solve:
    middle_sized = _ALWAYS_DENSE < len(matrix) <= _WORTH_THREADS
    with one_blas_thread() if middle_sized else nullcontext():
        factors = _regular(LU(matrix))
    return lambda right, _share: factors.solve(right, transposed=transposed)


def _regular(factors: LU) -> LU:
    if factors.is_singular:
        raise SolverError(SINGULAR)
    return factors


def _sparse_matrix(
    chain: Chain, moves: Floats, diagonal: Floats, anchors: Ints, gain_columns: Ints
) -> sparse.csr_array:
    size = chain.n_states
    shape = (size, size)
    free = np.ones(size)
    free[anchors] = 0
    # With 64-bit indices in one term, the sum would have them too, and its products would be slower.
    one_a_row = np.arange(size + 1, dtype=np.int32)
    of_moves = sparse.csr_array((-moves * free[chain.targets], chain.targets, chain.indptr), shape=shape)
    of_diagonal = sparse.csr_array((diagonal * free, one_a_row[:-1], one_a_row), shape=shape)
    of_gains = sparse.csr_array((np.ones(size), gain_columns.astype(np.int32), one_a_row), shape=shape)
    return of_moves + of_diagonal + of_gains


def _is_long_and_thin(chain: Chain) -> bool:
    """Whether it has many states, and moves that stay within about √S of the diagonal, as on a plane grid."""
    if chain.n_states < _WORTH_TUNING:
        return False
    distances = (chain.targets - chain.sources).astype(np.float64)
    return bool(np.mean(distances**2) <= 4 * chain.n_states)


def _sparse_factors(matrix: sparse.csr_array, thin: bool) -> LU:
    # By default SuperLU pads columns into dense blocks, which nearly doubles the factors of a thin chain.
    blocks = {"relax": 1, "panel_size": 2} if thin else {}
    return _regular(LU(matrix, **blocks))


def _krylov_solution(matrix: sparse.csr_array, right: Floats, share: float, thin: bool) -> Floats | None:
    """The solution by a fast method or else by a robust one; None if neither comes near it."""

    def is_near(solution: Floats) -> bool:
        return np.abs(matrix @ solution - right).max() < 1e-3

    with np.errstate(all="ignore"), one_blas_thread():
        solution, _ = linalg.bicgstab(matrix, right, rtol=share, maxiter=_KRYLOV_STEPS, callback=check_time)
        if is_near(solution):
            return solution
        if thin:  # Its LU costs less than a second attempt.
            return None
        solution, _ = linalg.gcrotmk(matrix, right, rtol=share, maxiter=_KRYLOV_STEPS // 10, callback=check_time)
        return solution if is_near(solution) else None
