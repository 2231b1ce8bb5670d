"""The upper end of a certificate with flows, for a structure that is solved in its parameters."""

from collections.abc import Iterator

import numpy as np

from del_opt._support.arrays import Floats
from del_opt._support.budget import Budget
from del_opt.constants.engine.work import DEFAULT_WORK
from del_opt.constants.proofs.forms import OnePotential, UpperProof
from del_opt.constants.routes.parametric import information_of
from del_opt.constants.separators.parameters.boxes import StepBoxes
from del_opt.constants.separators.parameters.descent import way_home
from del_opt.constants.separators.parameters.lifts import Lifts
from del_opt.constants.separators.parameters.moving_network import MovingNetwork
from del_opt.formulations.directions import Directions
from del_opt.formulations.network import Network
from del_opt.structures.in_parameters import family_of

_MOST_WORK = 1000 * DEFAULT_WORK


def parameter_flaws(network: Network, rates: Floats, proof: UpperProof, tol: float) -> Iterator[str]:
    """The branch and bound is run afresh on the rates, so a certificate need not hold its boxes."""
    question = network.question
    family = family_of(question.structure, question.mdp)
    directions = Directions.at_home(question.mdp, question.structure, family, network.homes)
    if not directions.size:
        return
    if isinstance(proof, OnePotential):
        lifts = Lifts(network.question_under(proof.potential), directions)
        if not all(each.least >= 1 - tol for each in information_of(lifts, network.flat(rates), tol)):
            yield "under the potential, the rates do not guard against every lift"
        return
    verdict = StepBoxes(MovingNetwork(network, directions), rates, 1 - tol).run(
        way_home(network), Budget(np.inf, _MOST_WORK)
    )
    if verdict.step is not None:
        theta = np.array2string(directions.family.theta_at(verdict.step), precision=6)
        yield f"θ = {theta} is confusing, and the rates give less than 1 against it"
    elif not verdict.proved:
        yield "the rates could not be shown to give 1 against every confusing θ"
