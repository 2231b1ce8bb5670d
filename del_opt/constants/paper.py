"""The closed forms of the paper's Theorems 2 and 3, and its greedy cover (S19, S20).

With rewards in [0, 1]:  K_un = Σ 2 (H + 1)² / δ ≤ 2 (H + 1)² S A / δ_min,  and
K_lip ≤ the cost of the cover ≤ 8 (H + 1)³ S_lip A_lip / δ_min².
"""

from dataclasses import dataclass

import numpy as np

from del_opt._support.arrays import Floats, read_only
from del_opt.constants.result import Kind
from del_opt.formulations.question import Question
from del_opt.formulations.relaxations import require_bounded
from del_opt.model.mdp import MDP
from del_opt.structures.base import Structure
from del_opt.structures.lipschitz import Lipschitz


@dataclass(frozen=True, eq=False)
class PaperBounds:
    """Upper estimates of K_Φ, in units of reward. None of them is a lower bound on regret."""

    kind: Kind
    """`UNPROVED` if optimal play does not reach every state."""
    unstructured: float
    """K_un."""
    unstructured_bound: float
    """2 (H + 1)² S A / δ_min."""
    cover: float | None = None
    """The cost of `cover_rates`. This and the rest need a Lipschitz structure."""
    cover_rates: Floats | None = None
    """The greedy cover as (S, A): a feasible point of F_lip."""
    lipschitz_bound: float | None = None
    """8 (H + 1)³ S_lip A_lip / δ_min²."""
    effective_states: float | None = None
    effective_actions: float | None = None
    """S_lip and A_lip. With distance matrices in place of points, they are S and A."""


def paper_bounds(mdp: MDP, structure: Structure | None = None, *, tie_tol: float | None = None) -> PaperBounds:
    """The paper's explicit upper estimates of K_Φ.

    >>> paper_bounds(MDP([[[1.0], [1.0]]], [[0.75, 0.5]])).unstructured
    8.0
    """
    question = Question.checked(mdp, structure, "pinsker", tie_tol)
    require_bounded(mdp.reward_model)
    unit = mdp.reward_model.unit
    solved = question.plan
    height = solved.span / unit + 1
    least = solved.least_gap / unit
    shared = (
        Kind.UPPER_ESTIMATE if solved.recurrent.all() else Kind.UNPROVED,
        float(2 * height**2 * unit * (unit / question.gaps[question.liftable]).sum()),
        2 * height**2 * mdp.available.size / least * unit,
    )
    distances = question.structure.distances(mdp.n_states, mdp.n_actions)
    if distances is None:
        return PaperBounds(*shared)
    rates = 8 * (height / least) ** 2 * _centres(question, np.maximum(*distances), least / (4 * height))
    states = float(mdp.n_states)
    actions = float(mdp.n_actions)
    if isinstance(lipschitz := question.structure, Lipschitz):
        by_state, by_action = map(max, *lipschitz.constants.values())
        states = min(states, _cells(lipschitz.state_points, by_state, lipschitz.alpha, least / (8 * height)))
        actions = min(actions, _cells(lipschitz.action_points, by_action, lipschitz.alpha_action, least / (8 * height)))
    return PaperBounds(
        *shared,
        cover=float(rates @ question.gaps[question.suboptimal]),
        cover_rates=read_only(question.rates_table(rates)),
        lipschitz_bound=8 * height**3 * states * actions / least**2 * unit,
        effective_states=states,
        effective_actions=actions,
    )


def _centres(question: Question, distances: Floats, radius: float) -> Floats:
    """1 at the suboptimal pairs that the cover picks, the largest gap first."""
    uncovered, picked = np.zeros((2, len(question.gaps)), dtype=bool)
    uncovered[question.liftable] = True
    for pair in np.argsort(-question.gaps, kind="stable"):
        if uncovered[pair]:
            picked[pair] = True
            uncovered &= distances[pair] > radius
    return picked[question.suboptimal].astype(np.float64)


def _cells(points: Floats | None, constant: float, exponent: float, radius: float) -> float:
    """(D √d / (radius / L)^(1/α) + 1)^d, for points in a cube of side D."""
    if points is None:
        return np.inf
    points = points.reshape(len(points), -1)
    side = np.ptp(points, axis=0).max()
    dimension = points.shape[1]
    with np.errstate(over="ignore"):
        across = side * np.sqrt(dimension) * (constant / radius) ** (1 / exponent) if side else 0.0
        return float(np.float64(across + 1) ** dimension)
