"""The gradient of K in all rewards, transitions and Lipschitz constants at once.

By the envelope theorem, dK is the derivative of the programme's Lagrangian at its solution and its duals. The
gaps, the targets and the span depend on the laws through g and h, and one transposed solve carries all that back.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, read_only
from del_opt.constants.regret import regret_constant
from del_opt.constants.result import RegretConstant, Status
from del_opt.errors import DelOptWarning, MethodError, SolverError
from del_opt.formulations.relaxations import drags, envelope_lifts
from del_opt.model.mdp import MDP, require_mdp
from del_opt.sensitivity.cone_rows import add_cone_rows
from del_opt.sensitivity.linear_rows import add_linear_rows
from del_opt.sensitivity.partials import CLOSE, Partials, extremes, lipschitz_in
from del_opt.structures.base import Structure
from del_opt.structures.known import PairByPair
from del_opt.structures.lipschitz import Lipschitz
from del_opt.structures.subclasses import in_full

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Gradient:
    """The derivatives of `constant.value`."""

    rewards: Floats
    """dK/dr as (S, A); 0 at unavailable pairs."""
    transitions: Any
    """dK/dp, shaped as `mdp.transitions`: the slope as a pair's law p moves to (1 − t) p + t·(all on y).

    Moving mass from y to y′ has the slope [x, a, y′] − [x, a, y]. A sparse MDP gets the y of its support.
    """
    L: float | None
    L_action: float | None
    """dK/dL and dK/dL′, each with the other held. The rewards' constants move too, unless they were given."""
    L_reward: float | None
    L_reward_action: float | None
    """The derivatives in the rewards' own constants, where those were given."""
    differentiable: bool
    """If False, `notes` says why, and the numbers are those of one of the smooth pieces that meet here, or a mix."""
    notes: tuple[str, ...]
    constant: RegretConstant

    def to_frame(self) -> "pd.DataFrame":
        """For each available pair: dK/dr, the dK/dp of the greatest size, and the next state that has it."""
        import pandas as pd

        mdp = self.constant.mdp
        pairs = np.flatnonzero(mdp.available)
        slopes = sparse.csr_array(self.transitions.reshape(mdp.kernel.shape))[pairs]
        slopes.data[np.isnan(slopes.data)] = 0
        steepest = abs(slopes).argmax(axis=1)
        return pd.DataFrame(list(map(mdp.pair_labels, pairs)), columns=["state", "action"]).assign(
            reward=self.rewards.ravel()[pairs],
            transition=slopes[np.arange(len(pairs)), steepest],
            next_state=[mdp.state_labels[state] for state in steepest],
        )

    def __repr__(self) -> str:
        return f"<Gradient of {self.constant!r}{'' if self.differentiable else ', not differentiable'}>"


def gradient(
    mdp: MDP,
    structure: Structure | None = None,
    method: str = "exact",
    *,
    tol: float = 1e-6,
    tie_tol: float | None = None,
    progress: bool | None = None,
) -> Gradient:
    """How the value of `regret_constant` moves with every reward, transition and Lipschitz constant.

    It takes no structure, known rewards, transitions or support, and one `Lipschitz`, with any method. Where K
    is not differentiable it warns. An exact Lipschitz gradient is good to about √`tol`.

    >>> gradient(MDP([[[1.0], [1.0]]], [[0.75, 0.5]]), method="pinsker").rewards
    array([[-32.,  32.]])
    """
    _require_covered(mdp, in_full(structure))
    result = regret_constant(mdp, structure, method, tol=tol, tie_tol=tie_tol, progress=progress)
    if result.status is Status.INTERRUPTED:
        raise KeyboardInterrupt
    if result.status is not Status.SOLVED:
        raise SolverError("K was not found to `tol`, so its duals give no gradient; try a larger `tol`")
    question = result.programme.question
    partials = Partials.of_cost(question, result.rates.ravel()[question.suboptimal])
    if result.cuts is None:
        add_linear_rows(partials, result)
    else:
        add_cone_rows(partials, result, tol)
    of_rewards, of_entries = partials.totals()
    kinks = [*_kinks(partials), *_vanishing_rows(result), *partials.kinks]
    notes = [f"K may not be differentiable here: {'; '.join(kinks)}."] if kinks else []
    if kinks:
        warnings.warn(notes[0], DelOptWarning, stacklevel=2)
    if not (np.isfinite(of_rewards).all() and np.isfinite(of_entries).all()):
        notes.append(
            "Where a probability is 0 or a reward is at the end of its range, the slope is one-sided. It is "
            "infinite at some of those, or NaN if it is not known."
        )
    layout = read_only(of_entries), partials.indices, partials.indptr
    return Gradient(
        read_only(of_rewards.reshape(mdp.available.shape)),
        sparse.csr_array(layout, mdp.kernel.shape) if mdp.is_sparse else of_entries.reshape(mdp.transitions.shape),
        **_by_constant(lipschitz_in(question), partials.of_constants),
        differentiable=not kinks,
        notes=(*notes, *result.notes),
        constant=result,
    )


def _require_covered(mdp: MDP, structure: Structure | None) -> None:
    require_mdp(mdp)
    if mdp.outcomes is not None:
        raise MethodError(
            "joint rewards have no gradient in the mean reward; for Bernoulli rewards with the same means, "
            "use mdp.replace(reward_model=Bernoulli(low, high))"
        )
    others = [part for part in getattr(structure, "parts", [structure]) if not isinstance(part, PairByPair)]
    if isinstance(structure, Structure) and others and (len(others) > 1 or not isinstance(others[0], Lipschitz)):
        raise MethodError(
            f"gradient does not cover {structure.name}. It covers no structure, known rewards, transitions or "
            "support, and one Lipschitz structure; for others, `sweep` along a path that stays inside them."
        )


def _by_constant(lipschitz: Lipschitz | None, slopes: Floats) -> dict[str, Any]:
    found: dict[str, Any] = dict.fromkeys(("L", "L_action", "L_reward", "L_reward_action"))
    if lipschitz is not None:
        for suffix, (of_rewards, of_transitions) in zip(("", "_action"), slopes.T.tolist(), strict=True):
            if getattr(lipschitz, f"L_reward{suffix}") is None:
                found[f"L{suffix}"] = of_transitions + of_rewards
            else:
                found[f"L{suffix}"] = of_transitions
                found[f"L_reward{suffix}"] = of_rewards
    return found


def _kinks(partials: Partials) -> Iterator[str]:
    mdp = partials.question.mdp
    solved = partials.question.plan
    if (tied := np.flatnonzero(solved.optimal.sum(axis=1) > 1)).size:
        yield f"optimal actions are tied at the states {mdp.state_names(tied)}, and K blows up if a tie is broken"
    if solved.optimal_classes > 1:
        yield "several classes of states are optimal"
    uses = partials.uses_top, partials.uses_bottom
    for used, states, name in zip(uses, extremes(solved.heights), ("greatest", "least"), strict=True):
        if used and states.sum() > 1:
            yield f"the states {mdp.state_names(np.flatnonzero(states))} tie for the {name} bias h"
    if (lipschitz := lipschitz_in(partials.question)) and (ends := lipschitz.tight_pairs(mdp, CLOSE)):
        names = " and ".join(map(mdp.pair_name, ends))
        yield f"the MDP is on the edge of its structure, which some changes leave: see {names}"


def _vanishing_rows(result: RegretConstant) -> Iterator[str]:
    """A pair that can just reach its target gains or loses its row at the least change."""
    question = result.programme.question
    method = result.method
    mdp = question.mdp
    solved = question.plan
    lifted = question.liftable
    height = solved.span + mdp.reward_model.unit
    gaps = question.gaps[lifted]
    close = CLOSE * (mdp.reward_scale + np.abs(solved.heights[solved.recurrent]).max(initial=0))
    edge = np.zeros(len(lifted), dtype=bool)
    if method != "pinsker":
        rowless = ~np.isin(lifted, result.programme.lifted)
        at, below = (question.lift(lifted[rowless], by).cost for by in (close, -close))
        edge[rowless] = np.isinf(at) & np.isfinite(below)
    if (distances := question.structure.distances(*mdp.available.shape)) is not None:
        optimal = np.flatnonzero(solved.optimal)
        if method == "pinsker":
            pulls = gaps[:, None] - 2 * height * np.maximum(*distances)[np.ix_(lifted, optimal)]
        else:
            drag = drags(distances, solved.span, mdp.reward_model.unit)
            pulls = envelope_lifts(solved.heights, question.gaps, drag, lifted, optimal)
        edge = (edge & (pulls.max(axis=1) <= close)) | (np.abs(pulls.max(axis=1)) <= close)
    if edge.any():
        yield f"{mdp.pair_name(lifted[edge.argmax()])} is on the point of having a confusing model, or losing it"
