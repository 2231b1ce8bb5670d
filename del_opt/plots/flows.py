"""A result's flow, and a witness's route, on the MDP's graph or grid."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from del_opt._support.arrays import Bools, Floats
from del_opt.constants.claims import Kind
from del_opt.constants.figures import Answer
from del_opt.constants.result import RegretConstant
from del_opt.divergences.witness import Witness
from del_opt.episodic.problem import Episodic, base_of
from del_opt.episodic.wording import state_columns
from del_opt.errors import InputError
from del_opt.model.mdp import MDP
from del_opt.planning.homes import Homes
from del_opt.plots.diagram import Diagram, shortened
from del_opt.plots.layouts import layout_of
from del_opt.plots.moves import moves_of, route_shares, shown_moves
from del_opt.plots.places import summed_over_stages
from del_opt.plots.style import COLOURS, axes_or_new, short_answer, short_bracket

_FACES = {"home": "#F5D77A", "away": "white", "dropped": "0.7"}
_RIM = "0.3"
_CHANGED = COLOURS[1]
_MOST_ACTIONS_NAMED = 3
# A cone solver leaves a trace of change at every pair.
_LEAST_SHARE_OF_KL = 1e-6


def flow(
    result: RegretConstant, positions: Any = None, *, witness: Witness | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the rates as arrows between states, and return the Axes.

    The arrow from x to y is Σ_a η(x, a) p(y|x, a), over the pairs with finite rates. Its width is on a logarithmic
    scale. The states of homes, where optimal play can stay for ever, are filled.

    An episode's restarts are not drawn. With a horizon each stage has a column; but where the states have positions, or
    are too many for that, the stages are summed, and a state is filled if it is at home in any of them.

    Args:
        positions: a grid's (rows, columns), whose cells the states' labels or else their order number row by row;
            or a point (x, y) for each state, in a list or by label in a dict. By default, labels such as "(2, 3)"
            give a row and a column, and other MDPs are laid out as graphs.
        witness: one of `result.witnesses`. The arrows are then the route on which its policy gains the most in ψ,
            as shares of the steps. A ring marks each state at which ψ changes a pair, with the action below it.
    """
    if not isinstance(result, RegretConstant):
        raise InputError(f"expected the result of regret_constant, not {type(result).__name__}")
    mdp = result.mdp
    layout = layout_of(result.problem, positions)
    if witness is not None:
        _require_of(mdp, witness)

    ax = axes_or_new(ax)
    diagram = Diagram(ax, layout)

    def moves(model: MDP, plays: Floats) -> Floats:
        return shown_moves(result.problem, moves_of(model, plays), layout.by_stage)

    diagram.add_links(moves(mdp, mdp.available.astype(float)) > 0)
    changed = _changed_pairs(mdp, witness)
    entries = _draw_states(diagram, result, changed)
    if witness is None:
        scale = diagram.add_arrows(moves(mdp, _finite_rates(result)), "Blues")
        heading = "moves / log T"
        title = _title(result)
    else:
        scale = diagram.add_arrows(moves(witness.to_mdp(mdp), route_shares(result, witness)), "Greens")
        heading = "share of steps"
        title = "The route of a confusing MDP"

    blank = Line2D([], [], linestyle="", label=heading if scale else "no flow")
    ax.set_title(title, fontsize="medium")
    ax.legend(handles=[*entries, blank, *scale], loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=8)
    return ax


def _require_of(mdp: MDP, witness: Witness) -> None:
    if not isinstance(witness, Witness):
        raise InputError(f"witness must be one of result.witnesses, not {type(witness).__name__}")
    fits = witness.sparse_rows.shape[1] == mdp.n_states and (witness.pairs < mdp.available.size).all()
    if not fits or (witness.policy is not None and witness.policy.max() >= mdp.n_actions):
        raise InputError("the witness is of another MDP than the result")


def _finite_rates(result: RegretConstant) -> Floats:
    return np.where(np.isfinite(result.rates), result.rates, 0)


def _changed_pairs(mdp: MDP, witness: Witness | None) -> Bools:
    changed = np.zeros(mdp.available.shape, dtype=bool)
    if witness is not None:
        divergences = witness.divergences(mdp)
        changed.flat[witness.pairs] = divergences >= _LEAST_SHARE_OF_KL * divergences.max(initial=0)
    return changed


def _draw_states(diagram: Diagram, result: RegretConstant, changed: Bools) -> list[Artist]:
    """Returns the legend's entries."""
    mdp = base_of(result.problem)
    homes = Homes.of(result.mdp, result.plan)
    masks = [homes.home >= 0, ~homes.dropped, changed]
    labels = mdp.state_labels
    if diagram.layout.by_stage and isinstance(result.problem, Episodic):
        labels = state_columns(result.problem)["state"]
        diagram.name_columns("stage")
    else:
        masks = [summed_over_stages(result.problem, mask) > 0 for mask in masks]
    at_home, is_kept, changed = masks
    roles = np.select([~is_kept, at_home], ["dropped", "home"], "away").tolist()
    for state, label in enumerate(labels):
        face = _FACES[roles[state]]
        actions = [shortened(mdp.action_labels[action]) for action in np.flatnonzero(changed[state]).tolist()]
        if not actions:
            diagram.add_state(state, label, face, _RIM)
            continue
        diagram.add_state(state, label, face, _CHANGED, linewidth=2)
        caption = ", ".join(actions) if len(actions) <= _MOST_ACTIONS_NAMED else f"{len(actions)} actions"
        diagram.add_caption(state, caption, _CHANGED)

    entries = [_disc(role, face, _RIM, 0.8) for role, face in _FACES.items() if role in roles]
    if changed.any():
        entries.append(_disc("changed, with\nthe action below", "none", _CHANGED, 2))
    return entries


def _disc(label: str, face: str, rim: str, width: float) -> Artist:
    return Line2D([], [], linestyle="", marker="o", markersize=8, mfc=face, mec=rim, mew=width, label=label)


def _title(result: RegretConstant) -> str:
    """Only a closed bracket has the optimal rates, and with no upper end they need not be a flow."""
    if result.kind is Kind.CONSTRAINED:
        return f"Exploration under your constraints, at the cost {short_answer(Answer.of_result(result))}"
    if result.kind is Kind.EXACT and not Answer.of_result(result).is_open:
        return f"Exploration, at the cost K = {result.value:.4g}"
    if np.isfinite(result.upper):
        return f"Exploration at the upper end of K: {short_bracket(result.lower, result.upper)}"
    if result.programme.flow is None:
        return "Rates that ignore travel, and are no flow"
    return "Exploration that proves no upper end of K"
