"""The optimality equation g + h(x) = max_a r(x, a) + p(·|x, a)·h, and the gaps that follow from it."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints, entry_rows, number, read_only
from del_opt.errors import GainError, SolverError
from del_opt.model.mdp import MDP, require_mdp
from del_opt.model.validation import FLOAT64
from del_opt.planning import graphs, ties
from del_opt.planning.bellman import advantages
from del_opt.planning.policy_iteration import PolicyIteration, UnequalGains
from del_opt.planning.refinement import Refined, refined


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
    """Gaps at or below this were set to 0. By default, so were those within their own pair's `roundings`."""
    rounding: float
    """The default `tie_tol`."""
    largest_tie: float
    """The largest gap that was set to 0."""
    recurrent: Bools
    """R: the states that every state reaches through optimal actions."""
    optimal_classes: int
    """How many separate sets of states optimal play can stay in. With several, h is a choice."""
    heights: Floats = field(default=None, repr=False)  # type: ignore[arg-type]
    """h, with 0 at a typical state of optimal play. It keeps the digits that `bias` loses to a far lower state."""
    roundings: Floats = field(default=None, repr=False)  # type: ignore[arg-type]
    """(S, A): what rounding in the input and in planning can add to each gap."""
    gap_errors: Floats = field(default=None, repr=False)  # type: ignore[arg-type]
    """(S, A): how far each gap can be from that of the MDP as it is stored. Brackets allow for it."""

    def __post_init__(self) -> None:
        # A plan from another planner gives only the fields before these.
        shape = np.shape(self.gaps)
        defaults = {"heights": self.bias, "roundings": np.full(shape, self.rounding), "gap_errors": np.zeros(shape)}
        self.__dict__.update({name: value for name, value in defaults.items() if getattr(self, name) is None})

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

    Gaps at or below `tie_tol` are ties. By default each pair has its own tolerance, which follows the input's
    precision and the size of the numbers that the pair meets. A gap within its own error is always a tie.

    Raises:
        GainError: the optimal gain depends on the start.
        SolverError: the optimality equation could not be met to near machine precision.

    >>> solved = plan(MDP([[[0, 1], [1, 0]], [[1, 0], [0, 1]]], [[1, 0.25], [0, 0]]))
    >>> solved.gain, solved.span, solved.policy.tolist()
    (0.5, 0.5, [0, 0])
    """
    require_mdp(mdp)
    if tie_tol is not None:
        tie_tol = number(tie_tol, "tie_tol", least=0)
    solved = _solve(mdp)
    roundings = ties.default_tolerances(mdp, solved)
    values = solved.values
    heights = solved.heights
    errors = solved.last_digits + solved.last_change
    residuals = np.abs(values.max(axis=1))
    _require_settled(mdp, solved, residuals, roundings)
    tolerances = np.maximum(roundings if tie_tol is None else tie_tol, 2 * errors)
    gaps = values.max(axis=1, keepdims=True) - values
    closed = graphs.closed_classes(graphs.state_graph(mdp.kernel, gaps <= tolerances))
    components = closed if (closed == 0).all() else graphs.end_components(mdp.kernel, gaps <= tolerances)
    if components.max() > 0:
        shift = _shift_to_canonical(mdp.kernel, np.where(gaps <= tolerances, 0, gaps), heights, components)
        values = advantages(mdp.kernel.indptr, mdp.kernel.indices, mdp.kernel.data, values, shift, 1.0)
        heights = heights + shift
        gaps = values.max(axis=1, keepdims=True) - values
        lost = 16 * FLOAT64 * (np.abs(shift)[:, None] + (mdp.kernel @ np.abs(shift)).reshape(gaps.shape))
        errors = errors + lost
        roundings = roundings + 2 * lost
        tolerances = tolerances + 2 * lost
        closed = graphs.closed_classes(graphs.state_graph(mdp.kernel, gaps <= tolerances))
    tied = gaps <= tolerances
    rounding = _common_tolerance(gaps, np.where(mdp.available, roundings, np.inf))
    return Plan(
        gain=solved.gain,
        bias=read_only(heights - heights.min()),
        gaps=read_only(np.where(tied, 0, gaps)),
        policy=read_only(tied.argmax(axis=1)),
        residual=float(residuals.max()),
        tie_tol=rounding if tie_tol is None else tie_tol,
        rounding=rounding,
        largest_tie=float(gaps[tied].max()),
        recurrent=read_only((closed == 0) & (closed.max() == 0)),
        optimal_classes=int(components.max()) + 1,
        heights=read_only(heights),
        roundings=read_only(roundings),
        gap_errors=read_only(np.where(mdp.available & ~tied, errors, 0)),
    )


def _solve(mdp: MDP) -> Refined:
    rewards = np.where(mdp.available, mdp.rewards, -np.inf)
    best = rewards.max(axis=1)
    # This takes away a shift that all rewards share, and costs no state's best reward its digits.
    offset = taken_off = float(best[np.abs(best).argmin()])
    spread = min(np.ptp(mdp.rewards[mdp.available]), mdp.reward_scale)
    iteration = PolicyIteration(mdp.kernel, rewards - offset, 16 * FLOAT64 * spread, ties.gain_noise(mdp))
    try:
        gain, bias, policy = iteration.solve()
        gain = taken_off = gain + offset
        spread = ties.ordinary_spread(mdp, gain, policy, iteration.chain_of(policy).classes >= 0)
        return refined(iteration, rewards, gain, bias, policy, negligible=1e-6 * FLOAT64 * spread)
    except UnequalGains as error:
        raise GainError(
            "the optimal gain depends on the start, so there is no regret constant: the closed class of states "
            f"{{{mdp.state_names(error.poor)}}} earns at most {error.poor_gain + taken_off:.6g} a step, while "
            f"{{{mdp.state_names(error.rich)}}} earns {error.rich_gain + taken_off:.6g}. Keep one class, let "
            "terminal states restart with restart(mdp, start) or --start, or mix in noise with make_ergodic, which "
            "gives a different MDP."
        ) from None


def _require_settled(mdp: MDP, solved: Refined, residuals: Floats, roundings: Floats) -> None:
    """An error that is too large would pass real gaps off as ties."""
    allowed = 2 * roundings[np.arange(mdp.n_states), solved.policy]
    if solved.recurrent.sum() > 1:  # The gains of separate classes may differ by their rounding.
        allowed += 2 * ties.gain_noise(mdp)[solved.recurrent, solved.policy[solved.recurrent]].max()
    settled = solved.last_change <= np.maximum(roundings, 1e-6 * np.abs(solved.values))
    if not (settled.all() and (residuals <= allowed).all()):
        raise SolverError(
            f"planning stopped at a Bellman residual of {residuals.max():.3g}, with a bias span of "
            f"{np.ptp(solved.heights):.3g}: the MDP mixes too slowly for double precision"
        )


def _common_tolerance(gaps: Floats, roundings: Floats) -> float:
    """One number for the pairs' tolerances: the least, raised to cover the ties as far as no real gap is lost."""
    tied = (gaps <= roundings) & np.isfinite(gaps)
    least_gap = gaps.min(initial=np.inf, where=~tied)
    return float(gaps.max(initial=roundings.min(), where=tied & (gaps < least_gap)))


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
    iteration = PolicyIteration(stopping, rewards, 16 * FLOAT64 * np.abs(means).max())
    _, shift, _ = iteration.finish(start, np.zeros(n_states + 1))
    return shift[:-1]
