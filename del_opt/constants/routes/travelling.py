"""What the routes share that take an MDP in which optimal play leaves some states behind."""

from collections.abc import Sequence

import numpy as np

from del_opt._support.arrays import read_only
from del_opt.constants.bracket import Bracket
from del_opt.constants.proofs.certificate import Certificate
from del_opt.constants.proofs.forms import FlowProof
from del_opt.constants.routes.base import Route
from del_opt.divergences.witness import Witness
from del_opt.formulations.network import Network
from del_opt.formulations.question import Question
from del_opt.model.rewards import RewardModel
from del_opt.planning.diagnosis import restart_hints
from del_opt.planning.homes import Homes


class Travelling(Route):
    def applies(self) -> bool:
        return self.plan is not None and not self.plan.recurrent.all()

    @property
    def single_lifts(self) -> Route:
        """The route that this structure and method take where there is no need to travel."""
        from del_opt.constants.routes import route_for

        return route_for(self.structure, self.method, self.mdp)

    def require(self, reward_model: RewardModel) -> None:
        self.single_lifts.require(reward_model)

    def with_gap_errors(self, found: Bracket) -> Bracket:
        return found


def network_of(question: Question) -> Network:
    return Network.of(question, Homes.of(question.mdp, question.plan))


def remarks_on_regions(network: Network) -> list[str]:
    """What was dropped, and whether K depends on the start."""
    mdp = network.question.mdp
    homes = network.homes
    remarks = []
    dropped = np.flatnonzero(homes.dropped)
    if homes.has_one_way_home:
        remarks.append(
            "Optimal play can stay in states that it can also leave for good, so K depends on the start, and may be "
            f"infinite. The lower end is that of the other states. Dropped: {mdp.state_names(dropped)}."
        )
    elif dropped.size:
        remarks.append(
            f"{dropped.size} state(s) cannot be reached from where optimal play stays, and were dropped: "
            f"{mdp.state_names(dropped)}. K is for a learner that knows this."
        )
    if homes.n_regions > 1:
        remarks.append(
            f"The MDP falls into {homes.n_regions} parts that never reach each other, so K depends on the start. "
            "`lower` is that of the easiest part, and `upper` covers all parts together."
        )
    if dropped.size:
        remarks += restart_hints(mdp)
    return remarks


def flow_certificate(
    network: Network, found: Bracket, witnesses: Sequence[Witness], lower: float, upper: float, proof: FlowProof
) -> Certificate:
    question = network.question
    rates = read_only(network.flat(found.rates).astype(np.float64).reshape(question.mdp.available.shape))
    if upper == np.inf:
        proof = proof._replace(upper=None)
    return Certificate(
        question.mdp, question.stated, question.plan.tie_tol, min(lower, upper), upper, rates, witnesses, proof
    )
