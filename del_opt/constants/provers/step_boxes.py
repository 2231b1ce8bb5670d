"""The boxes of Result 21, from one more branch and bound at the certificate's rates."""

from contextlib import suppress

import numpy as np

from del_opt._support.arrays import Floats
from del_opt._support.budget import Budget
from del_opt.constants.engine.branch_and_bound import Node
from del_opt.constants.engine.work import DEFAULT_WORK
from del_opt.constants.proofs import network as checked
from del_opt.constants.proofs.multipliers import Combinations, ParameterProof, Plane, StepBox
from del_opt.constants.proofs.shapes import Damaged
from del_opt.constants.proofs.step_boxes import first_box
from del_opt.constants.proofs.steps import Steps
from del_opt.constants.provers.steps import PlaneMaker, coordinates_of
from del_opt.constants.separators.parameters.boxes import StepBoxes
from del_opt.constants.separators.parameters.descent import way_home
from del_opt.constants.separators.parameters.lifts import nearest_in
from del_opt.constants.separators.parameters.moving_network import MovingNetwork
from del_opt.errors import SolverError
from del_opt.formulations.directions import Directions
from del_opt.formulations.network import Network
from del_opt.structures.family import Limits
from del_opt.structures.in_parameters import family_of

_MOST_WORK = 1000 * DEFAULT_WORK
_ACCURACY = 1e-6


def boxes_in_parameters(restated: checked.Network, network: Network, rates: Floats, tol: float) -> ParameterProof:
    """It has no boxes if none prove the rates feasible."""
    setting = restated.setting
    dropped = network.homes.dropped
    family = family_of(setting.structure, setting.mdp)
    directions = Directions.at_home(setting.mdp, setting.structure, family, network.homes)
    proof = coordinates_of(directions, setting, restated.kept, dropped)
    if not directions.size:
        return proof
    level = 1 - tol / 2  # The checker asks for less, so its boxes lie within these whatever its rounding.
    with suppress(SolverError, Damaged):
        steps = Steps.of(setting, restated.kept, dropped, proof)
        maker = PlaneMaker(directions, steps, steps.terms(network.flat(rates)))
        search = StepBoxes(MovingNetwork(network, directions), rates, level)
        planes = _sides(search, maker)
        count = len(planes)
        weights = np.array([1 / np.abs(plane.normal).max() for plane in planes])
        sided = proof._replace(planes=planes, sides=Combinations(np.ones(count, np.int64), np.arange(count), weights))
        low, high = first_box(steps, maker.terms, sided, level)
        margins = 1e-9 * (high - low)
        if search.run(way_home(network), Budget(np.inf, _MOST_WORK), (low - margins, high + margins)).proved:
            return sided._replace(boxes=tuple(_written(node, maker) for node in search.tree.preorder()))
    return proof


def _sides(search: StepBoxes, maker: PlaneMaker) -> tuple[Plane, ...]:
    """A plane for each side of the search's first box: a tangent, unless the limits end there."""
    polytope = search.polytope
    low, high = search.extent()
    axes = np.vstack([np.eye(len(low)), -np.eye(len(low))])
    planes = []
    for axis, reach in zip(axes, np.append(high, -low).tolist(), strict=True):
        plane = None
        if 1e-100 < reach < np.inf and not search.is_blind:
            normals = axis[None] / reach
            has_room, starts = polytope.beyond(normals, np.full(1, 1e-3))
            if has_room[0]:
                point = nearest_in(polytope, search.objective, normals, starts, _ACCURACY).steps[0]
                plane = maker.tangent(normals[0], point, _ACCURACY)
        plane = plane or maker.of_limits(axis)
        if plane is None:
            raise SolverError("the steps in question lie in no box")
        planes.append(plane)
    return tuple(planes)


def _written(node: Node, maker: PlaneMaker) -> StepBox:
    box = node.box
    offsets, slopes = box.fences
    entry = StepBox(box.edge, maker.numbers_of(Limits(offsets[:-1], slopes[:-1])))
    if node.children:
        return entry._replace(axis=node.split, middle=float((box.low + box.high)[node.split] / 2))
    if box.potential is None:
        return entry
    reference, potential, turns = box.potential
    return entry._replace(reference=reference, potential=potential, slopes=turns.ravel())
