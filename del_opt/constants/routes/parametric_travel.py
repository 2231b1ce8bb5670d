"""The tight constant in the parameters θ, with flows."""

from functools import cached_property, partial

from del_opt.constants.bracket import Bracket
from del_opt.constants.claims import Claim, Status
from del_opt.constants.routes.base import Effort
from del_opt.constants.routes.communicating import Communicating
from del_opt.constants.separators.parameters.remarks import confirm_affine, doubts_on, why_zero
from del_opt.constants.separators.travel.ends import Ends
from del_opt.constants.separators.travel.search import searched_by
from del_opt.formulations.directions import Directions
from del_opt.formulations.network import Network
from del_opt.formulations.question import Question
from del_opt.model.rewards import RewardModel
from del_opt.planning.homes import Homes
from del_opt.structures.in_parameters import family_of, is_curved, is_in_parameters, parametric_in


class TravellingInParameters(Communicating):
    """An affine family. In an MDP that falls into parts, what one part tells of θ is not known in another."""

    def applies(self) -> bool:
        return super().applies() and is_in_parameters(self.structure, self.mdp) and self.homes.n_regions == 1

    def require(self, reward_model: RewardModel) -> None:
        """`Directions` refuses a model that it cannot take."""

    @cached_property
    def homes(self) -> Homes:
        assert self.plan is not None
        return Homes.of(self.mdp, self.plan)

    @cached_property
    def directions(self) -> Directions:
        return Directions.at_home(self.mdp, self.structure, family_of(self.structure, self.mdp), self.homes)

    def search(self, network: Network, effort: Effort) -> tuple[Ends, Status, str]:
        from del_opt.constants.separators.parameters.search import search_affine

        with effort.cutting_off(self.mdp):
            directions = self.directions
        found = searched_by(partial(search_affine, network, directions, effort.backend), network, effort)
        confirm_affine(network.question, found[0].lower.cuts)
        return found

    def _partial_bound(self, network: Network, effort: Effort) -> float:
        if network.homes.dropped.any():
            return 0.0
        route = self.single_lifts
        return route.with_gap_errors(route.solve(network.question, effort)).lower

    def claim(self, question: Question, found: Bracket) -> Claim:
        claim = super().claim(question, found)
        remarks = why_zero(question, self.directions) if claim.upper == 0 and len(found.programme.columns) else ()
        return claim._replace(remarks=(*claim.remarks, *remarks), doubts=(*claim.doubts, *doubts_on(self.directions)))


class Curved(Communicating):
    """A `build` that is not affine. Where optimal play returns to every state, the network has one node."""

    methods = ("exact", "partial")

    def applies(self) -> bool:
        return self.plan is not None and is_curved(self.structure)

    def require(self, reward_model: RewardModel) -> None:
        """`Directions` refuses a model that it cannot take."""

    def search(self, network: Network, effort: Effort) -> tuple[Ends, Status, str]:
        from del_opt.constants.separators.parameters.search import search_curved

        structure = parametric_in(self.structure)
        assert structure is not None
        ends, status, why = searched_by(partial(search_curved, network, structure, effort.backend), network, effort)
        if status in (Status.SOLVED, Status.INTERRUPTED):
            return ends, status, why
        found = "the confusing θ that a search found" if ends.lower.value else "a search that found no confusing θ"
        honest = (
            f"With affine=False, the lower end comes from {found}, and the upper end is that of a learner that does "
            "not know the form of the laws. Parameters in which `build` is affine would close the bracket."
        )
        is_usual = status is Status.STALLED and "failed" not in why
        return ends, status, honest if is_usual else f"{honest} {why}".strip()
