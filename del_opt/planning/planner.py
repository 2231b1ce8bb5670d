"""The optimality equation g + h(x) = max_a r(x, a) + p(·|x, a)·h, and the gaps that follow from it."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from del_opt.arrays import Bools, Floats, Ints, entry_rows, number, read_only
from del_opt.errors import GainError, SolverError
from del_opt.mdp import MDP, require_mdp
from del_opt.planning import graphs
from del_opt.planning.policy_iteration import PolicyIteration, UnequalGains
from del_opt.validation import FLOAT64

_TIE_FLOOR = 1e-11  # times the spread of the rewards


@dataclass(frozen=True, eq=False)
class Plan:
    """The solution of an MDP, in the units of its rewards."""

    gain: float
    """g, the optimal reward a step."""
    bias: Floats
    """h, with least entry 0."""
    gaps: Floats
    """δ as (S, A): exactly 0 at optimal pairs, and inf at unavailable ones."""
    policy: Ints
    """The first optimal action at each state."""
    residual: float
    """The largest error in the optimality equation."""
    tie_tol: float
    """Gaps at or below this were set to 0."""
    rounding: float
    """What rounding in the input and in planning can add to a gap: the default `tie_tol`."""
    largest_tie: float
    """The largest gap that was set to 0."""
    recurrent: Bools
    """R: the states that every state reaches through optimal actions."""
    optimal_classes: int
    """How many separate sets of states optimal play can stay in. With several, h is a choice."""

    @property
    def span(self) -> float:
        """H = max h − min h."""
        return float(np.ptp(self.bias))

    @property
    def optimal(self) -> Bools:
        return self.gaps == 0

    @property
    def suboptimal(self) -> Bools:
        return (self.gaps > 0) & np.isfinite(self.gaps)

    @property
    def least_gap(self) -> float:
        """δ_min; inf if every pair is optimal."""
        return float(self.gaps.min(initial=np.inf, where=self.gaps > 0))


def plan(mdp: MDP, *, tie_tol: float | None = None) -> Plan:
    """Solve the MDP for the average reward.

    Gaps at or below `tie_tol` are ties. Its default follows the input's precision and the residual.

    Raises:
        GainError: the optimal gain depends on the start.
        SolverError: the optimality equation could not be met to near machine precision.

    >>> solved = plan(MDP([[[0, 1], [1, 0]], [[1, 0], [0, 1]]], [[1, 0.25], [0, 0]]))
    >>> solved.gain, solved.span, solved.policy.tolist()
    (0.5, 0.5, [0, 0])
    """
    require_mdp(mdp)
    means = mdp.rewards[mdp.available]
    offset, spread, size = means.min(), np.ptp(means), np.abs(means).max()
    noise = max(_TIE_FLOOR * spread, 4 * mdp.precision * size)
    if tie_tol is not None:
        tie_tol = number(tie_tol, "tie_tol", least=0)
    iteration = PolicyIteration(mdp.kernel, np.where(mdp.available, mdp.rewards - offset, -np.inf), noise)
    try:
        gain, bias, _ = iteration.solve()
    except UnequalGains as error:
        raise GainError(
            "the optimal gain depends on the start, so there is no regret constant: the closed class of states "
            f"{{{mdp.state_names(error.poor)}}} earns at most {error.poor_gain + offset:.6g} a step, while "
            f"{{{mdp.state_names(error.rich)}}} earns {error.rich_gain + offset:.6g}. Keep one class, let "
            "terminal states restart, or mix in noise with make_ergodic, which gives a different MDP."
        ) from None

    def gaps_and_residual(bias: Floats) -> tuple[Floats, float]:
        values = iteration.advantages(bias)
        best = values.max(axis=1, keepdims=True)
        return best - values, float(np.abs(best - gain).max())

    gaps, residual = gaps_and_residual(bias)
    if not residual <= 2 * noise + 1e3 * FLOAT64 * np.ptp(bias):
        raise SolverError(
            f"planning stopped at a Bellman residual of {residual:.3g}, with a bias span of {np.ptp(bias):.3g}: "
            "the MDP mixes too slowly for double precision"
        )
    rounding = float(noise + _bias_noise(mdp, bias, gaps, size) + 4 * residual)
    tie_tol = rounding if tie_tol is None else tie_tol
    closed = graphs.closed_classes(graphs.state_graph(mdp.kernel, gaps <= tie_tol))
    components = closed if (closed == 0).all() else graphs.end_components(mdp.kernel, gaps <= tie_tol)
    if components.max() > 0:
        bias = bias + _shift_to_canonical(mdp.kernel, np.where(gaps <= tie_tol, 0, gaps), bias, components)
        gaps, residual = gaps_and_residual(bias)
        closed = graphs.closed_classes(graphs.state_graph(mdp.kernel, gaps <= tie_tol))
    ties = gaps <= tie_tol
    return Plan(
        gain=float(gain + offset),
        bias=read_only(bias - bias.min()),
        gaps=read_only(np.where(ties, 0, gaps)),
        policy=read_only(ties.argmax(axis=1)),
        residual=residual,
        tie_tol=tie_tol,
        rounding=rounding,
        largest_tie=float(gaps[ties].max()),
        recurrent=read_only((closed == 0) & (closed.max() == 0)),
        optimal_classes=int(components.max()) + 1,
    )


def _bias_noise(mdp: MDP, bias: Floats, gaps: Floats, reward_size: float) -> float:
    """What rounding in p and in h can add to a gap near 0.

    A relative error in p acts on the steps in h that a pair takes, which can be far below the span.
    """
    span = np.ptp(bias)
    pairs = np.flatnonzero(gaps <= 8 * mdp.precision * (reward_size + span))
    rows = mdp.kernel[pairs]
    owners = entry_rows(rows.indptr)
    steps = np.bincount(owners, rows.data * np.abs(bias[rows.indices] - bias[pairs // mdp.n_actions][owners]))
    return float(8 * mdp.precision * steps.max() + 32 * FLOAT64 * span)


def _shift_to_canonical(kernel: sparse.csr_array, gaps: Floats, bias: Floats, components: Ints) -> Floats:
    """What to add to h to get the least solution that averages at least 0 on each optimal class.

    That choice does not depend on the order of states or actions. It is the value of a stopping problem:
    pay the gaps while moving, and collect minus the class's mean bias on stopping in it.
    """
    n_states, n_actions = gaps.shape
    inside = components >= 0
    means = np.bincount(components[inside], bias[inside]) / np.bincount(components[inside])
    rewards = np.full((n_states + 1, n_actions + 1), -np.inf)
    rewards[:-1, :-1] = -gaps
    rewards[:, -1] = np.append(np.where(inside, -means[components], -np.inf), 0)
    moves = entry_rows(kernel.indptr)
    stops = np.arange(n_states + 1) * (n_actions + 1) + n_actions
    rows = np.concatenate([moves + moves // n_actions, stops]).astype(np.int32)
    columns = np.concatenate([kernel.indices, np.full(n_states + 1, n_states)]).astype(np.int32)
    stopping = sparse.csr_array(
        (np.concatenate([kernel.data, np.ones(n_states + 1)]), (rows, columns)), shape=(rewards.size, n_states + 1)
    )
    start = np.append(np.where(inside, n_actions, gaps.argmin(axis=1)), n_actions)
    _, shift, _ = PolicyIteration(stopping, rewards, np.inf).finish(start)
    return shift[:-1]
