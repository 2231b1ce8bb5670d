"""The linear programmes: the closed form of structures that split, the envelope, and the paper's F_un and F_lip.

Each has the shape  min Σ η δ  subject to  Σ_i η(i) w(j, i) ≥ 1  for each pair j that can be lifted.
"""

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints
from del_opt._support.size_limits import require_within
from del_opt.divergences.k_inf import Laws, k_inf
from del_opt.errors import MethodError
from del_opt.formulations.programme import LinearProgramme
from del_opt.formulations.question import Question
from del_opt.model.rewards import Gaussian, RewardModel
from del_opt.structures.base import Distances


def require_bounded(model: RewardModel) -> None:
    if isinstance(model, Gaussian):
        raise MethodError(
            "the paper's relaxations (method 'pinsker') need bounded rewards; "
            "for Gaussian ones use 'exact' or 'envelope'"
        )


def pinsker_weights(gaps: Floats, span: float, unit: float, distances: Floats | float) -> Floats:
    """[δ(j) / (H + 1) − 2 ℓ(i, j)]₊² / 2, with rewards rescaled from `unit` to 1. The arguments broadcast."""
    return np.maximum(gaps / (span + unit) - 2 * distances, 0) ** 2 / 2


def drags(distances: Distances, span: float, unit: float) -> Floats:
    """ℓ_r + (H/2) ℓ_p: the most by which u can differ between two pairs within Φ."""
    return unit * distances.rewards + span / 2 * distances.transitions


def envelope_lifts(bias: Floats, gaps: Floats, drag: Floats, lifted: Ints, dragged: Ints) -> Floats:
    """How far u(i) must rise for u(j) to reach its target, as (j in `lifted`, i in `dragged`)."""
    heights = np.repeat(bias, len(gaps) // len(bias))
    return (heights[lifted, None] - heights[dragged]) + gaps[dragged] - drag[np.ix_(lifted, dragged)]


def envelope_weights(
    laws: Laws, bias: Floats, lifts: Floats, dragged: Ints, room_tol: Floats | float, rooms: Floats | float = np.nan
) -> Floats:
    """K_inf of each entry of `envelope_lifts`. The last two arguments are those of `k_inf`, and broadcast."""
    columns, rows = np.nonzero(lifts.T > 0)
    weights = np.zeros(lifts.shape)
    edges = (np.broadcast_to(each, lifts.shape)[rows, columns] if np.ndim(each) else each for each in (room_tol, rooms))
    weights[rows, columns] = k_inf(laws, bias, dragged[columns], lifts[rows, columns], *edges).cost
    return weights


def split_lifts(question: Question) -> tuple[Ints, Floats]:
    """The pairs that can pass their targets in a structure that splits, and their K_inf."""
    pairs = question.liftable
    costs = question.own_lifts.cost
    classes = question.structure.classes(*question.mdp.available.shape)
    movable = np.isfinite(costs)
    if classes is not None:
        movable &= ~np.isin(classes[pairs], classes[question.gaps == 0])
    return pairs[movable], costs[movable]


def split_programme(question: Question) -> LinearProgramme:
    """One row for each pair, or for each class of tied pairs. It is exact for a structure that splits."""
    lifted, costs = split_lifts(question)
    columns = question.suboptimal
    classes = question.structure.classes(*question.mdp.available.shape)
    if classes is None:
        return _diagonal(question, lifted, costs)
    # In a class, the cheapest lift implies the rest.
    movable = np.argsort(costs, kind="stable")
    numbers, firsts = np.unique(classes[lifted[movable]], return_index=True)
    members = np.flatnonzero(np.isin(classes[columns], numbers))
    rows = np.searchsorted(numbers, classes[columns[members]])
    weights = sparse.csr_array((costs[movable[firsts]][rows], (rows, members)), shape=(len(numbers), len(columns)))
    return LinearProgramme(question, weights, lifted[movable[firsts]])


def envelope_programme(question: Question) -> LinearProgramme:
    """F_env. Every row is a lower estimate of the true one, for any structure."""
    if question.structure.splits:
        return split_programme(question)
    lifted, weights = envelope_rows(question)
    return LinearProgramme(question, sparse.csr_array(weights), lifted)


def envelope_rows(question: Question) -> tuple[Ints, Floats]:
    """The pairs for which the envelope cannot rule out a confusing MDP, and their dense rows."""
    mdp = question.mdp
    solved = question.plan
    lifted = question.liftable
    distances = question.structure.distances(mdp.n_states, mdp.n_actions)
    if distances is None:
        require_within("lipschitz_pairs", mdp.available.size, "Unstructured() gives an upper estimate at any size.")
        drag = np.where(np.eye(mdp.available.size), 0, np.inf)
    else:
        drag = drags(distances, solved.span, mdp.reward_model.unit)
    heights = solved.heights
    roundings = solved.roundings.ravel()
    rooms = question.rooms
    optimal = np.flatnonzero(solved.optimal)
    dragged = question.suboptimal
    of_optimal = envelope_lifts(heights, question.gaps, drag, lifted, optimal)
    lifted = lifted[(of_optimal <= np.maximum(rooms.tolerances[lifted, None], roundings[optimal])).all(axis=1)]
    own = lifted[:, None] == dragged
    # How far above its own target each pair is dragged, at the least.
    above = envelope_lifts(heights, np.zeros(len(drag)), drag, lifted, dragged) - ~own * rooms.errors[lifted, None]
    lifts = above + question.least_gaps[dragged]
    # Rounding must not turn a lift of 0 at a rigid pair into an infinite weight, which would drop the row.
    lifts[(lifts <= np.maximum(rooms.tolerances[lifted, None], roundings[dragged])) & ~own] = 0
    known = (rooms.known + rooms.errors)[dragged] - above
    weights = envelope_weights(question.laws, heights, lifts, dragged, rooms.tolerances[dragged], known)
    finite = np.isfinite(weights).all(axis=1)
    return lifted[finite], weights[finite]


def pinsker_programme(question: Question) -> LinearProgramme:
    """F_un, or F_lip if the structure has distances."""
    mdp = question.mdp
    lifted = question.liftable
    span = question.plan.span
    require_bounded(mdp.reward_model)
    distances = question.structure.distances(mdp.n_states, mdp.n_actions)
    if distances is None:
        weights = pinsker_weights(question.least_gaps[lifted], span, mdp.reward_model.unit, 0.0)
        return _diagonal(question, lifted, weights)
    apart = np.maximum(distances.rewards[lifted], distances.transitions[lifted])
    weights = pinsker_weights(question.least_gaps[lifted, None], span, mdp.reward_model.unit, apart)
    rounding = pinsker_weights(question.plan.roundings.ravel()[lifted, None], span, mdp.reward_model.unit, 0.0)
    needed = (weights[:, question.gaps == 0] <= rounding).all(axis=1)
    return LinearProgramme(question, sparse.csr_array(weights[np.ix_(needed, question.suboptimal)]), lifted[needed])


def _diagonal(question: Question, lifted: Ints, weights: Floats) -> LinearProgramme:
    entries = (weights, np.searchsorted(question.suboptimal, lifted), np.arange(len(lifted) + 1))
    return LinearProgramme(question, sparse.csr_array(entries, shape=(len(lifted), len(question.suboptimal))), lifted)
