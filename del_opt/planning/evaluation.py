"""Gain and bias of one policy: the linear system g + h = r + (1 − leak) P h."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse import linalg
from threadpoolctl import ThreadpoolController

from del_opt.arrays import Floats, Ints, entry_rows
from del_opt.errors import SolverError
from del_opt.planning.bellman import advantages

_ALWAYS_DENSE = 200
_KRYLOV_STEPS = 150
_SINGULAR = "a policy's chain is so close to falling apart that its bias is lost in double precision"

Solve = Callable[[Floats], Floats]

_libraries = cache(ThreadpoolController)


def _one_thread() -> AbstractContextManager:
    """BLAS threads gain little on these sizes, and on a busy machine they lose tenfold."""
    return _libraries().limit(limits=1, user_api="blas")


class Evaluator:
    """Evaluates the policies of one MDP, and remembers which linear solver suits it."""

    def __init__(self) -> None:
        self._krylov_works = True

    def __call__(
        self, chain: sparse.csr_array, rewards: Floats, classes: Ints, leak: float, guess: Floats
    ) -> tuple[Floats, Floats]:
        """The gain of each class, and the bias, which is 0 at the first state of each.

        States of class −1 are charged the gain of class 0, so the bias is theirs only if all gains agree.
        """
        numbers, firsts = np.unique(classes, return_index=True)
        anchors = firsts[numbers >= 0]
        charged = np.maximum(classes, 0)
        solve = self.solver(chain, anchors, anchors[charged], leak)
        gains = np.zeros(len(anchors))
        bias = guess - guess[anchors[charged]] if leak else np.zeros(len(rewards))
        error = np.inf
        for _ in range(8):  # iterative refinement
            drift = advantages(chain.indptr, chain.indices, chain.data, rewards[:, None], bias, 1 - leak)
            residual = drift[:, 0] - gains[charged] - leak * bias
            previous, error = error, np.abs(residual).max()
            if not np.isfinite(error):
                raise SolverError(_SINGULAR)
            if error > previous / 4 or error <= 4e-16 * np.abs(rewards).max():
                break
            step = solve(residual / error) * error
            gains += step[anchors]
            step[anchors] = 0
            bias = bias + step
        return gains, bias

    def solver(
        self, chain: sparse.csr_array, anchors: Ints, gain_columns: Ints, leak: float, transposed: bool = False
    ) -> Solve:
        """Solves I − (1 − leak) P, in which the anchors' columns carry the gains."""
        size = chain.shape[0]
        states, sources = np.arange(size), entry_rows(chain.indptr)
        moves = np.where(sources == chain.indices, 0, (1 - leak) * chain.data)
        # 1 − p(x|x) as a sum of the other entries: the subtraction would lose a slow chain's rates.
        diagonal = leak + np.bincount(sources, moves, size)
        if size <= _ALWAYS_DENSE or (chain.nnz > size**2 / 20 and size <= 5_000):
            dense = np.zeros((size, size), order="F")
            dense[sources, chain.indices] = -moves
            dense[states, states] = diagonal
            dense[:, anchors] = 0
            dense[states, gain_columns] = 1
            with _one_thread() if _ALWAYS_DENSE < size <= 2_000 else nullcontext():
                factors, pivots, singular = lapack.dgetrf(dense, overwrite_a=True)
            if singular:
                raise SolverError(_SINGULAR)
            return lambda right: lapack.dgetrs(factors, pivots, right, trans=int(transposed))[0]
        free = np.ones(size)
        free[anchors] = 0
        matrix = (
            sparse.csr_array((-moves * free[chain.indices], chain.indices, chain.indptr), shape=chain.shape)
            + sparse.diags_array(diagonal * free)
            + sparse.csr_array((np.ones(size), gain_columns, np.arange(size + 1)), shape=chain.shape)
        )
        return self._sparse_solver(matrix.T.tocsr() if transposed else matrix)

    def _sparse_solver(self, matrix: sparse.csr_array) -> Solve:
        """Well-connected chains fill an LU in but suit a Krylov method; thin ones are the reverse."""
        factors = None

        def solve(right: Floats) -> Floats:
            nonlocal factors
            if self._krylov_works:
                with np.errstate(all="ignore"), _one_thread():
                    step, _ = linalg.bicgstab(matrix, right, rtol=1e-9, maxiter=_KRYLOV_STEPS)
                    if np.abs(matrix @ step - right).max() < 1e-3:
                        return step
                    step, _ = linalg.gcrotmk(matrix, right, rtol=1e-9, maxiter=_KRYLOV_STEPS // 10)
                    if np.abs(matrix @ step - right).max() < 1e-3:
                        return step
                self._krylov_works = False
            try:
                factors = factors or linalg.splu(matrix.tocsc())
            except RuntimeError as error:
                raise SolverError(_SINGULAR) from error
            return factors.solve(right)

        return solve


def adjoint(chain: sparse.csr_array, of_gain: float, of_bias: Floats) -> Floats:
    """The slope in each state's reward of a function with these slopes in g and h. The chain has one closed class."""
    first = np.zeros(chain.shape[0], dtype=int)
    solve, slopes = Evaluator().solver(chain, first[:1], first, 0.0, transposed=True), np.zeros(len(first))
    for _ in range(3):  # iterative refinement
        residual = of_bias - slopes + chain.T @ slopes
        residual[0] = of_gain - slopes.sum()
        if size := np.abs(residual).max():
            slopes += solve(residual / size) * size
    return slopes
