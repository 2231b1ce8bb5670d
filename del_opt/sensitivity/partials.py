"""The partial derivatives of a programme's Lagrangian, Σ η δ + Σ μ_j (1 − f_j), and their way back through g and h."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt._support.compiled import compiled
from del_opt.formulations.question import Question
from del_opt.planning.evaluation import adjoint
from del_opt.planning.planner import Plan
from del_opt.structures.lipschitz import Lipschitz

CLOSE = 1e-9  # relative: nearer than this is taken for equal


@dataclass
class Partials:
    """Each treats the gaps, the bias and the laws as independent. `indptr` and `indices` lay out the entries of p."""

    question: Question
    indptr: Ints
    indices: Ints
    chances: Floats
    of_entries: Floats
    of_rewards: Floats
    of_gaps: Floats
    of_bias: Floats
    of_gain: float = 0.0
    of_constants: Floats = field(default_factory=lambda: np.zeros((2, 2)))
    """Rewards, then transitions; by state, then by action."""
    uses_top: bool = False
    uses_bottom: bool = False
    """Whether the value depends on which state has the greatest h, or the least."""
    kinks: list[str] = field(default_factory=list)

    @classmethod
    def of_cost(cls, question: Question, rates: Floats, pairs: Ints) -> "Partials":
        """Those of Σ η δ over `pairs`. A dense MDP gets every entry of p, and a sparse one its support."""
        mdp = question.mdp
        size = len(question.gaps)
        if mdp.is_sparse:
            indptr = mdp.kernel.indptr.astype(np.int64)
            indices = mdp.kernel.indices.copy()
            chances = mdp.kernel.data
        else:
            indptr = mdp.n_states * np.arange(size + 1)
            chances = mdp.transitions.ravel()
            indices = np.tile(np.arange(mdp.n_states, dtype=np.int32), size)
        of_gaps = np.zeros(size)
        of_gaps[pairs] = rates
        return cls(
            question,
            indptr,
            indices,
            chances,
            of_entries=np.zeros(len(chances)),
            of_rewards=np.zeros(size),
            of_gaps=of_gaps,
            of_bias=np.zeros(mdp.n_states),
        )

    def entries_of(self, pair: int) -> slice:
        return slice(self.indptr[pair], self.indptr[pair + 1])

    def forget_new_moves(self, pairs: Ints, ends: Bools) -> None:
        """Give no slope to the moves of probability 0 from `pairs` to the states marked in `ends`."""
        for entries in map(self.entries_of, pairs):
            is_new = (self.chances[entries] == 0) & ends[self.indices[entries]]
            self.of_entries[entries][is_new] = np.nan

    def add_targets(self, pairs: Ints, slopes: Floats) -> None:
        """Through the targets g + h(x) of `pairs`."""
        self.of_gain += slopes.sum()
        np.add.at(self.of_bias, pairs // self.question.mdp.n_actions, slopes)

    def add_span(self, slope: float) -> None:
        bias = self.question.plan.heights
        for ends, sign in zip(extremes(bias), (1, -1), strict=True):
            self.of_bias[ends] += sign * slope / ends.sum()
        self.uses_top |= bool(slope)
        self.uses_bottom |= bool(slope)

    def add_distances(self, first: Ints, second: Ints, of_rewards: Floats, of_transitions: Floats) -> None:
        """Through ℓ_r and ℓ_p between these pairs."""
        lipschitz = lipschitz_in(self.question)
        if lipschitz is not None:
            self.of_constants += np.array([of_rewards, of_transitions]) @ self.separations(lipschitz, first, second)

    def separations(self, lipschitz: Lipschitz, first: Ints, second: Ints) -> Floats:
        """d(x, x′)^α and d(a, a′)^α′, as two columns."""
        shape = self.question.mdp.available.shape
        states, actions = lipschitz.separations(*shape)
        x, a = np.divmod(first, shape[1])
        y, b = np.divmod(second, shape[1])
        return np.column_stack([states[x, 0, y, 0], actions[0, a, 0, b]])

    def totals(self) -> tuple[Floats, Floats]:
        """dK/dr and dK/dp, once δ = g + h(x) − r − p·h and the policy's g and h follow the laws.

        Call it once: dK/dp is finished in `of_entries` itself, which may be too large to copy.
        """
        mdp = self.question.mdp
        solved = self.question.plan
        by_state = self.of_gaps.reshape(mdp.available.shape).sum(axis=1)
        of_bias = self.of_bias + by_state - mdp.kernel.T @ self.of_gaps
        of_values = -self.of_gaps
        if solved.recurrent.any():
            play = optimal_play(solved)
            of_values = of_values + play.T @ adjoint(play @ mdp.kernel, self.of_gain + by_state.sum(), of_bias)
        _finish_entries(self.indptr, self.indices, self.chances, self.of_entries, of_values, solved.heights.copy())
        return self.of_rewards + of_values, self.of_entries


class Slopes(NamedTuple):
    """The totals of `partials`, and the reasons why they may be no derivatives."""

    partials: Partials
    of_rewards: Floats
    of_entries: Floats
    kinks: list[str]


@compiled()
def _finish_entries(
    indptr: Ints, indices: Ints, chances: Floats, slopes: Floats, of_values: Floats, bias: Floats
) -> None:
    """Add the part that goes through u = r + p·h, and centre each row's slopes on its law."""
    for pair in range(len(of_values)):
        mean = 0.0
        for entry in range(indptr[pair], indptr[pair + 1]):
            slopes[entry] += of_values[pair] * bias[indices[entry]]
            if chances[entry] > 0:
                mean += chances[entry] * slopes[entry]
        slopes[indptr[pair] : indptr[pair + 1]] -= mean


def optimal_play(solved: Plan) -> sparse.csr_array:
    """(S, S*A): the policy that picks evenly among the optimal actions, which has one closed class if R has a state."""
    states = np.nonzero(solved.optimal)[0]
    pairs = np.flatnonzero(solved.optimal)
    shares = 1 / solved.optimal.sum(axis=1)[states]
    return sparse.csr_array((shares, (states, pairs)), shape=(len(solved.bias), solved.gaps.size))


def extremes(bias: Floats) -> tuple[np.ndarray, np.ndarray]:
    """The states of the greatest h, and those of the least."""
    top = bias.max()
    bottom = bias.min()
    typical = np.median(np.abs(bias))  # not the span, which one state with a penalty can set
    return bias >= top - CLOSE * (abs(top) + typical), bias <= bottom + CLOSE * (abs(bottom) + typical)


def lipschitz_in(question: Question) -> Lipschitz | None:
    parts = getattr(question.structure, "parts", [question.structure])
    return next((part for part in parts if isinstance(part, Lipschitz)), None)
