"""The upper end: K ≤ Σ η δ for any flow η with Σ η KL(ψ) ≥ 1 against every confusing ψ (Results 13 and 15).

This checks the cost and the balance of the rates, and hands the information to the check of the proof's own form.
"""

from collections.abc import Iterator

import numpy as np

from del_opt._support.arrays import Floats
from del_opt.constants.proofs.affine import affine_flaws
from del_opt.constants.proofs.balance import balancing_cost, relative_imbalance
from del_opt.constants.proofs.boxes import box_flaws
from del_opt.constants.proofs.cycles import cycle_flaws
from del_opt.constants.proofs.forms import (
    AffinePotential,
    BoxTree,
    OnePotential,
    RootPotentials,
    ShareTrees,
    UpperProof,
)
from del_opt.constants.proofs.lifts import lift_flaws, lifts_of
from del_opt.constants.proofs.members import member_flaws
from del_opt.constants.proofs.multipliers import Multipliers
from del_opt.constants.proofs.network import Network
from del_opt.constants.proofs.roots import root_flaws
from del_opt.constants.proofs.setting import ROUNDING
from del_opt.constants.proofs.shares import share_flaws
from del_opt.constants.proofs.step_boxes import step_box_flaws
from del_opt.structures.in_parameters import is_in_parameters


def upper_flaws(
    network: Network, rates: Floats, upper: float, multipliers: Multipliers, slack: Floats, tol: float
) -> Iterator[str]:
    """Without flows. `rates` are those of the columns, each of whose costs may be short by the share `slack`."""
    if not network.setting.plan.recurrent.all():
        yield "optimal play does not reach every state, so no upper end can be proved"
    elif not (rates >= 0).all():
        yield "a rate is negative"
    elif not (cost := rates @ (network.gaps * (1 - slack))) <= upper:
        yield f"the rates cost {cost:.9g}, which is above the upper end"
    else:
        yield from lift_flaws(lifts_of(network, rates, None, tol), multipliers)


def upper_flaws_with_flows(
    network: Network, rates: Floats, upper: float, proof: UpperProof | None, multipliers: Multipliers, tol: float
) -> Iterator[str]:
    cost = float(rates @ network.gaps)
    if proof is None or network.setting.homes.has_one_way_home:
        yield "it has no proof of an upper end"
    elif not (rates >= 0).all():
        yield "a rate is negative"
    elif not (imbalance := relative_imbalance(network, rates)) <= ROUNDING:
        yield f"the rates are not a flow: some state's outflow and inflow differ by {imbalance:.3g}"
    elif not cost * (1 - ROUNDING) <= upper:
        yield f"the rates cost {cost:.9g}, which is above the upper end"
    elif not (balanced := cost + balancing_cost(network, rates, multipliers.links)) <= upper * (1 + tol):
        yield f"the rates leave some trips unpaid: with those they may cost {balanced:.9g}, above the upper end"
    elif isinstance(proof, OnePotential):
        yield from _potential_flaws(network, rates, proof.potential, multipliers, tol)
    elif isinstance(proof, AffinePotential):
        yield from affine_flaws(network, rates, proof, tol)
    elif isinstance(proof, BoxTree):
        yield from box_flaws(network, rates, proof, tol)
    elif isinstance(proof, RootPotentials):
        yield from root_flaws(network, rates, proof, tol)
    elif isinstance(proof, ShareTrees):
        yield from share_flaws(network, rates, proof, tol)
    else:
        yield from _enumeration_flaws(network, rates, multipliers, tol)


def _potential_flaws(
    network: Network, rates: Floats, potential: Floats, multipliers: Multipliers, tol: float
) -> Iterator[str]:
    """A confusing MDP lifts some column above its target under any potential that leaves every column a gap."""
    if len(potential) != network.n_nodes:
        yield "the potential is not one number for each node"
    elif network.cannot_pass(potential).all():
        return
    elif not leaves_every_gap(network, potential):
        yield "some pair has no gap under the potential"
    else:
        yield from lift_flaws(lifts_of(network, rates, potential, tol), multipliers)


def leaves_every_gap(network: Network, potential: Floats) -> bool:
    """A potential far larger than the gaps would hide them in its rounding."""
    setting = network.setting
    is_modest = np.abs(potential).max() <= 1e6 * (setting.mdp.reward_scale + setting.plan.span)
    return bool(is_modest and (network.gaps_under(potential) > 16 * network.errors_under(potential)).all())


def _enumeration_flaws(network: Network, rates: Floats, multipliers: Multipliers, tol: float) -> Iterator[str]:
    setting = network.setting
    # What one region tells of θ is not known in another.
    if is_in_parameters(setting.structure, setting.mdp) and setting.homes.n_regions == 1:
        return step_box_flaws(network, rates, multipliers.parameters, tol)
    members = setting.structure.members(setting.mdp)
    return cycle_flaws(network, rates, tol) if members is None else member_flaws(network, rates, members, tol)
