"""Gain and bias of one policy: the linear system g + h = r + (1 − leak) P h."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache, cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse import linalg
from threadpoolctl import ThreadpoolController

from del_opt._support.arrays import Floats, Ints, entry_rows
from del_opt.errors import SolverError
from del_opt.planning.bellman import advantages, move_sizes
from del_opt.planning.graphs import closed_classes

_ALWAYS_DENSE = 200
_KRYLOV_STEPS = 150
_KRYLOV_SHARE = 1e-9
_MOST_REFINEMENTS = 24  # each gains at least nine digits, and rewards go up to 1e150
ROUNDING = 64 * float(np.finfo(np.float64).eps)
_SINGULAR = "a policy's chain is so close to falling apart that its bias is lost in double precision"

Solve = Callable[[Floats, float], Floats]
"""From a right side, and the share of it that an iterative method may leave, to the solution."""

_libraries = cache(ThreadpoolController)


def _one_thread() -> AbstractContextManager:
    """BLAS threads gain little on these sizes, and on a busy machine they lose tenfold."""
    return _libraries().limit(limits=1, user_api="blas")


class Chain:
    """The moves of one policy, and what has been worked out about them."""

    def __init__(self, moves: sparse.csr_array) -> None:
        self.moves = moves
        self.solvers: dict[float, tuple[Ints, Solve]] = {}
        """For each leak, the anchors and the solver."""

    @cached_property
    def classes(self) -> Ints:
        return closed_classes(self.moves)


class Evaluator:
    """Evaluates the policies of one MDP, and remembers which linear solver suits it."""

    def __init__(self) -> None:
        self._krylov_works = True

    def __call__(
        self, chain: Chain, rewards: Floats, leak: float, guess: Floats, accuracy: float = ROUNDING, warm: bool = True
    ) -> tuple[Floats, Floats]:
        """The gain of each class, and the bias. With a leak, all states are one class.

        In each class the bias is 0 where `guess` is greatest, since a state with a penalty lies far below the rest.
        If `warm`, the solve starts from `guess`.
        States of class −1 are charged the gain of class 0, so the bias is theirs only if all gains agree.
        """
        classes = np.zeros(len(rewards), dtype=int) if leak else chain.classes
        charged = np.maximum(classes, 0)
        rows = (chain.moves.indptr, chain.moves.indices, chain.moves.data)
        if leak not in chain.solvers:
            anchors = _greatest_of_each(classes, guess)
            chain.solvers[leak] = anchors, self.solver(chain.moves, anchors, anchors[charged], leak)
        anchors, solve = chain.solvers[leak]
        gains = np.zeros(len(anchors))
        bias = np.zeros(len(rewards))
        if warm and len(anchors) == 1:
            bias = guess - guess[anchors]
            gains = advantages(*rows, rewards[:, None], bias, 1 - leak)[anchors, 0]
        error = np.inf
        for _ in range(_MOST_REFINEMENTS):
            residual = advantages(*rows, rewards[:, None], bias, 1 - leak)[:, 0] - gains[charged] - leak * bias
            if not np.isfinite(residual).all():
                raise SolverError(_SINGULAR)
            # A row that is met to its own rounding is left out, or a penalty's last digits would swamp the others.
            sizes = np.abs(rewards) + np.abs(gains[charged]) + move_sizes(*rows, bias)[1]
            residual[np.abs(residual) <= accuracy * sizes] = 0
            previous = error
            error = np.abs(residual).max()
            if error == 0 or error > previous / 4:
                break
            needless = accuracy * sizes.min() / error / 10
            step = solve(residual / error, min(max(needless, _KRYLOV_SHARE), 1e-6)) * error
            gains += step[anchors]
            step[anchors] = 0
            bias = bias + step
        return gains, bias

    def solver(
        self, chain: sparse.csr_array, anchors: Ints, gain_columns: Ints, leak: float, transposed: bool = False
    ) -> Solve:
        """Solves I − (1 − leak) P, in which the anchors' columns carry the gains."""
        size = chain.shape[0]
        states = np.arange(size)
        sources = entry_rows(chain.indptr)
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
            return lambda right, _: lapack.dgetrs(factors, pivots, right, trans=int(transposed))[0]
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

        def solve(right: Floats, share: float) -> Floats:
            nonlocal factors
            if self._krylov_works:
                with np.errstate(all="ignore"), _one_thread():
                    step, _ = linalg.bicgstab(matrix, right, rtol=share, maxiter=_KRYLOV_STEPS)
                    if np.abs(matrix @ step - right).max() < 1e-3:
                        return step
                    step, _ = linalg.gcrotmk(matrix, right, rtol=share, maxiter=_KRYLOV_STEPS // 10)
                    if np.abs(matrix @ step - right).max() < 1e-3:
                        return step
                self._krylov_works = False
            try:
                factors = factors or linalg.splu(matrix.tocsc())
            except RuntimeError as error:
                raise SolverError(_SINGULAR) from error
            return factors.solve(right)

        return solve


def _greatest_of_each(classes: Ints, values: Floats) -> Ints:
    """For each class from 0 on, the state of the greatest value."""
    if classes.max() == 0:
        return np.where(classes == 0, values, -np.inf).argmax(axis=0, keepdims=True)
    order = np.lexsort((-values, classes))
    return order[np.searchsorted(classes[order], np.arange(classes.max() + 1))]


def adjoint(chain: sparse.csr_array, of_gain: float, of_bias: Floats) -> Floats:
    """The slope in each state's reward of a function with these slopes in g and h. The chain has one closed class."""
    first = np.zeros(chain.shape[0], dtype=int)
    solve = Evaluator().solver(chain, first[:1], first, 0.0, transposed=True)
    slopes = np.zeros(len(first))
    for _ in range(3):  # iterative refinement
        residual = of_bias - slopes + chain.T @ slopes
        residual[0] = of_gain - slopes.sum()
        if size := np.abs(residual).max():
            slopes += solve(residual / size, _KRYLOV_SHARE) * size
    return slopes
