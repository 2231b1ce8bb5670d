"""The gradient of K in all rewards, transitions and Lipschitz constants at once.

By the envelope theorem, dK is the derivative of the programme's Lagrangian at its solution and its duals. The
gaps, the targets and the span depend on the laws through g and h, and one transposed solve carries all that back.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, number, read_only
from del_opt._support.budget import Budget
from del_opt.constants.engine.search import Options
from del_opt.constants.result import RegretConstant
from del_opt.constants.routes import ClosedForm, Communicating, ConvexSearch, Envelope, Pinsker, SharedStages
from del_opt.divergences.laws import Laws
from del_opt.episodic import Episodic, posed
from del_opt.episodic.factored_structure import is_factored
from del_opt.episodic.loop_structure import LoopStructure
from del_opt.episodic.problem import base_of
from del_opt.errors import DelOptWarning, MethodError
from del_opt.formulations.envelope import overshoots
from del_opt.formulations.pinsker import pinsker_distances
from del_opt.formulations.programme import LinearProgramme, Shape
from del_opt.formulations.question import Question
from del_opt.model.mdp import MDP
from del_opt.sensitivity.choice import constant_in_tables, constant_to_differentiate
from del_opt.sensitivity.cone_rows import add_cone_rows
from del_opt.sensitivity.directional import change_of_rewards, change_of_transitions, slope_along
from del_opt.sensitivity.linear_rows import add_kl_rows, add_pinsker_rows
from del_opt.sensitivity.parameters import ParameterSlopes, parameter_slopes
from del_opt.sensitivity.partials import CLOSE, Partials, Slopes, extremes, lipschitz_in
from del_opt.sensitivity.stages import stage_slopes
from del_opt.sensitivity.tables import TableTangents, table_slopes
from del_opt.sensitivity.tangents import Tangents
from del_opt.sensitivity.tight import tight_slopes
from del_opt.structures.base import Structure
from del_opt.structures.in_parameters import is_in_parameters, parametric_in
from del_opt.structures.known import PairByPair
from del_opt.structures.lipschitz import Lipschitz
from del_opt.structures.subclasses import in_full

if TYPE_CHECKING:
    import pandas as pd

_ROWS_BY_ROUTE: dict[type, Callable[[Partials, RegretConstant, float], None]] = {
    ClosedForm: add_kl_rows,
    Envelope: add_kl_rows,
    Pinsker: add_pinsker_rows,
    ConvexSearch: add_cone_rows,
}


@dataclass(frozen=True, eq=False, repr=False)
class Gradient:
    """The derivatives of `constant.value`.

    Attributes:
        rewards: dK/dr as (S, A); 0 at unavailable pairs.
        transitions: dK/dp, shaped as `mdp.transitions`: the slope as a pair's law p moves to
            (1 − t) p + t·(all on y). Moving mass from y to y′ has the slope [x, a, y′] − [x, a, y].
            A sparse MDP gets the y of its support.
        L, L_action: dK/dL and dK/dL′, each with the other held. The rewards' constants move too, unless they
            were given.
        L_reward, L_reward_action: the derivatives in the rewards' own constants, where those were given.
        differentiable: if False, `notes` says why, and the numbers are those of one of the smooth pieces that meet
            here, or a mix.
        notes: what else a reader of the numbers should know.
        constant: the `RegretConstant` itself.
        parameters: dK/dθ for a structure that is solved in its parameters, and otherwise None. `rewards` and
            `transitions` are then the gradient within the structure: they hold along every change that θ can make.
            Under `Factored`, θ is the tables. It has a line for each label in rising order, with the slope as that row
            moves towards each value, or NaN where the value has no chance.
    """

    rewards: Floats
    transitions: Any
    L: float | None
    L_action: float | None
    L_reward: float | None
    L_reward_action: float | None
    differentiable: bool
    notes: tuple[str, ...]
    constant: RegretConstant
    parameters: Floats | None = None
    _tangents: Tangents | TableTangents | None = None

    @property
    def mdp(self) -> MDP:
        """The MDP whose arrays the slopes are in: for an `Episodic`, its base MDP."""
        return base_of(self.constant.problem)

    def along(self, transitions: Any = None, rewards: Any = None) -> float:
        """Return dK/dt as the MDP moves to (P + t·`transitions`, R + t·`rewards`).

        Each is shaped as the MDP's own, and the rows of `transitions` sum to 0. Entries that the direction leaves alone
        do not count, even where the slope is NaN or infinite. If it changes one whose slope is not known, or leaves a
        structure with parameters, this raises a `MethodError`.

        >>> round(gradient(MDP([[[1.0], [1.0]]], [[0.75, 0.5]]), method="pinsker").along(rewards=[[0, 0.5]]), 6)
        16.0
        """
        mdp = self.mdp
        moved = change_of_transitions(mdp, transitions)
        paid = change_of_rewards(mdp, rewards)
        if self._tangents is not None and not self._tangents.holds(moved, paid):
            raise MethodError(
                f"no change of θ moves the MDP in this direction, so it leaves {self.constant.structure.name}"
            )
        return slope_along(mdp, self.transitions, self.rewards, moved, paid)

    def to_frame(self) -> "pd.DataFrame":
        """For each available pair: dK/dr, the dK/dp of the greatest size, and the next state that has it."""
        import pandas as pd

        mdp = self.mdp
        pairs = np.flatnonzero(mdp.available)
        slopes = sparse.csr_array(self.transitions.reshape(mdp.kernel.shape))[pairs]
        is_unknown = np.isnan(slopes[np.arange(len(pairs)), mdp.kernel[pairs].argmax(axis=1)])
        slopes.data[np.isnan(slopes.data)] = 0
        steepest = abs(slopes).argmax(axis=1)
        return pd.DataFrame(list(map(mdp.pair_labels, pairs)), columns=["state", "action"]).assign(
            reward=self.rewards.ravel()[pairs],
            transition=np.where(is_unknown, np.nan, slopes[np.arange(len(pairs)), steepest]),
            next_state=[mdp.state_labels[state] for state in steepest],
        )

    def __repr__(self) -> str:
        return f"<Gradient of {self.constant!r}{'' if self.differentiable else ', not differentiable'}>"


def gradient(
    mdp: MDP | Episodic,
    structure: Structure | None = None,
    method: str = "exact",
    *,
    tol: float = 1e-6,
    time_limit: float | None = None,
    tie_tol: float | None = None,
    progress: bool | None = None,
) -> Gradient:
    """How the value of `regret_constant` moves with every reward, transition and Lipschitz constant.

    Returns a `Gradient`: the derivative of the Lagrangian Σ η δ + Σ μ_j (1 − f_j(η)) at the solution and its duals.
    It takes no structure, known rewards, transitions or support, and one `Lipschitz`, with any method. Where K
    is not differentiable it warns. An exact Lipschitz gradient is good to about √`tol`.

    With a `Parametric`, or linear structures that leave nothing free but θ, `parameters` is dK/dθ. It takes two
    solves for each parameter. With `Factored` it is the slopes in the tables, from one solve.
    The slopes of an `Episodic` are in its base MDP, which moves at all stages at once.

    Where optimal play leaves some states behind, it differentiates the tight constant if its bracket closes to `tol`
    or to 1e-4, which a `time_limit` in seconds can help. Otherwise it refuses; `method="partial"` differentiates the
    partial bound instead. `constant` is the result that was differentiated.

    >>> gradient(MDP([[[1.0], [1.0]]], [[0.75, 0.5]]), method="pinsker").rewards
    array([[-32.,  32.]])
    """
    problem = mdp
    stated = structure
    mdp, structure = posed(problem, structure)
    budget = Budget.of_seconds(np.inf if time_limit is None else number(time_limit, "time_limit", least=0))
    effort = Options(number(tol, "tol", above=0), budget=replace(budget, cutoff=np.inf), progress=progress)
    if _has_parameters(problem, in_full(stated)):
        options = {"method": method, "tie_tol": tie_tol, "progress": progress}
        return _in_parameters(parameter_slopes(problem, in_full(stated), effort.tol, budget.deadline, **options))

    if isinstance(structure, Structure) and is_factored(in_full(structure)):
        return _in_tables(problem, Question.checked(mdp, structure, method, tie_tol), method, effort)

    _require_covered(mdp, in_full(structure), method)
    question = Question.checked(mdp, structure, method, tie_tol)
    result, doubt = constant_to_differentiate(question, method, effort)
    assert result._found is not None
    route, _ = result._found
    is_tight = isinstance(route, Communicating)
    if isinstance(route, SharedStages):
        slopes = stage_slopes(result)
    else:
        slopes = tight_slopes(result) if is_tight else _single_lift_slopes(result, type(route), tol)
    partials, of_rewards, of_entries, kinks = slopes

    notes = [doubt] if doubt else []
    notes += _doubts_from(kinks)
    for note in notes:
        warnings.warn(note, DelOptWarning, stacklevel=2)
    if is_tight and not doubt and result.upper > result.lower * (1 + tol):
        width = result.upper / result.lower - 1
        notes.append(
            f"The bracket on K closed to {width:.1g}, not to `tol`. The slopes are good to about {width**0.5:.1g} "
            "of the greatest."
        )
    if not (np.isfinite(of_rewards).all() and np.isfinite(of_entries).all()):
        notes.append(
            "Where a probability is 0 or a reward is at the end of its range, the slope is one-sided. It is "
            "infinite at some of those, or NaN if it is not known."
        )
    of_transitions: Any = read_only(of_entries)
    if mdp.is_sparse:
        of_transitions = sparse.csr_array((of_transitions, partials.indices, partials.indptr), mdp.kernel.shape)
    else:
        of_transitions = of_transitions.reshape(mdp.transitions.shape)
    of_rewards = of_rewards.reshape(mdp.available.shape)
    if isinstance(problem, Episodic):
        of_rewards, of_transitions = problem.on_base(of_rewards, of_transitions)
    return Gradient(
        rewards=read_only(of_rewards),
        transitions=of_transitions,
        **_by_constant(lipschitz_in(question), partials.of_constants),
        differentiable=not kinks,
        notes=(*notes, *result.notes),
        constant=result,
    )


def _has_parameters(problem: MDP | Episodic, structure: Any) -> bool:
    if not isinstance(structure, Structure):
        return False
    return parametric_in(structure) is not None or is_in_parameters(structure, base_of(problem))


def _doubts_from(kinks: list[str]) -> list[str]:
    return [f"K may not be differentiable here: {'; '.join(kinks)}."] if kinks else []


def _in_parameters(found: ParameterSlopes) -> Gradient:
    doubts = [*found.doubts, *_doubts_from(found.kinks)]
    for doubt in doubts:
        warnings.warn(doubt, DelOptWarning, stacklevel=3)
    return Gradient(
        rewards=read_only(found.rewards),
        transitions=found.transitions,
        **_by_constant(None, np.zeros(0)),
        differentiable=not found.kinks,
        notes=(*doubts, *found.notes, *found.constant.notes),
        constant=found.constant,
        parameters=read_only(found.parameters),
        _tangents=found.tangents,
    )


def _in_tables(problem: MDP | Episodic, question: Question, method: str, options: Options) -> Gradient:
    result = constant_in_tables(question, method, options)
    (partials, of_rewards, of_entries, kinks), of_tables = table_slopes(result, options.tol)
    kinks = [*_kinks(partials), *kinks]
    doubts = _doubts_from(kinks)
    for doubt in doubts:
        warnings.warn(doubt, DelOptWarning, stacklevel=3)
    of_rewards = of_rewards.reshape(result.rates.shape)
    if isinstance(problem, Episodic):
        entries = sparse.csr_array((of_entries, partials.indices, partials.indptr), result.mdp.kernel.shape)
        of_rewards, _ = problem.on_base(of_rewards, entries)
    tangents = TableTangents.of(result)
    of_tables = tangents.centred(of_tables)
    return Gradient(
        rewards=read_only(tangents.within_span(of_rewards)),
        transitions=tangents.representing(of_tables),
        **_by_constant(None, np.zeros(0)),
        differentiable=not kinks,
        notes=(*doubts, *result.notes),
        constant=result,
        parameters=read_only(of_tables),
        _tangents=tangents,
    )


def _single_lift_slopes(result: RegretConstant, route: type, tol: float) -> Slopes:
    question = result.programme.question
    add_rows = _ROWS_BY_ROUTE.get(route)
    if add_rows is None:
        raise MethodError(f"gradient does not cover the way in which K is found for {result.structure.name} here")
    partials = Partials.of_cost(question, result.rates.ravel()[question.suboptimal], question.suboptimal)
    add_rows(partials, result, tol)
    of_rewards, of_entries = partials.totals()
    kinks = [*_kinks(partials), *_vanishing_rows(result.programme), *partials.kinks]
    return Slopes(partials, of_rewards, of_entries, kinks)


def _require_covered(mdp: MDP, structure: Structure | None, method: str) -> None:
    if mdp.reward_model.is_joint:
        raise MethodError(
            "joint rewards have no gradient in the mean reward; for Bernoulli rewards with the same means, "
            "use mdp.replace(reward_model=Bernoulli(low, high))"
        )
    if (
        isinstance(structure, LoopStructure)
        and structure.base.splits
        and structure.classes(*mdp.available.shape) is None
    ):
        if structure.links_stages and (method != "exact" or Laws.of(mdp, structure.freedom).reward_form is None):
            raise MethodError(
                "with stationary=True, gradient needs method='exact', and Bernoulli, Gaussian or Poisson rewards"
            )
        return
    others = [part for part in getattr(structure, "parts", [structure]) if not isinstance(part, PairByPair)]
    if isinstance(structure, Structure) and others and (len(others) > 1 or not isinstance(others[0], Lipschitz)):
        raise MethodError(
            f"gradient does not cover {structure.name}. It covers no structure, known rewards, transitions or "
            "support, one Lipschitz structure, Factored and Parametric; for others, `sweep` along a path inside them."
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
    tied = np.flatnonzero(solved.optimal.sum(axis=1) > 1)
    if tied.size:
        yield f"optimal actions are tied at the states {mdp.state_names(tied)}, and K blows up if a tie is broken"
    if solved.optimal_classes > 1:
        yield "several classes of states are optimal"

    top, bottom = extremes(solved.heights)
    for used, states, name in ((partials.uses_top, top, "greatest"), (partials.uses_bottom, bottom, "least")):
        if used and states.sum() > 1:
            yield f"the states {mdp.state_names(np.flatnonzero(states))} tie for the {name} bias h"

    lipschitz = lipschitz_in(partials.question)
    ends = None if lipschitz is None else lipschitz.tight_pairs(mdp, CLOSE)
    if ends:
        names = " and ".join(map(mdp.pair_name, ends))
        yield f"the MDP is on the edge of its structure, which some changes leave: see {names}"


def _vanishing_rows(programme: LinearProgramme) -> Iterator[str]:
    """A pair that can just reach its target gains or loses its row at the least change."""
    question = programme.question
    mdp = question.mdp
    targets = question.targets
    lifted = targets.liftable
    close = CLOSE * (mdp.reward_scale + np.abs(targets.bias[question.plan.recurrent]).max(initial=0))
    has_kl_weights = programme.shape in (Shape.OWN_KL, Shape.KL)

    # At its own ceiling.
    edge = np.zeros(len(lifted), dtype=bool)
    if has_kl_weights:
        rowless = ~np.isin(lifted, programme.lifted)
        cannot_pass = np.isinf(targets.lift(lifted[rowless], close).cost)
        comes_near = np.isfinite(targets.lift(lifted[rowless], -close).cost)
        edge[rowless] = cannot_pass & comes_near

    # Where it begins to lift an optimal pair.
    distances = question.distances()
    if distances is not None:
        if has_kl_weights:
            pulls = overshoots(targets, distances, lifted, targets.optimal)
        else:
            apart = pinsker_distances(distances, lifted)[:, targets.optimal]
            pulls = targets.gaps[lifted, None] - 2 * (targets.span + mdp.reward_model.unit) * apart
        strongest = pulls.max(axis=1)
        edge = (edge & (strongest <= close)) | (np.abs(strongest) <= close)
    if edge.any():
        yield f"{mdp.pair_name(lifted[edge.argmax()])} is on the point of having a confusing model, or losing it"
