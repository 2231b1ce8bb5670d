"""The tight constant in the parameters θ, with flows."""

from functools import cached_property

from del_opt._support.budget import Budget
from del_opt.constants.bracket import Bracket
from del_opt.constants.claims import Claim, Status
from del_opt.constants.engine.master import MasterLP
from del_opt.constants.engine.search import Options, Outcome
from del_opt.constants.routes.communicating import Communicating
from del_opt.constants.separators.parameters.remarks import confirm_affine, doubts_on, why_zero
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

    def solve(self, question: Question, options: Options) -> Bracket:
        with options.budget.enforced():
            _ = self.directions  # If time runs out here, there is no bracket to remark on.
        return super().solve(question, options)

    def search(self, master: MasterLP, budget: Budget) -> bool:
        from del_opt.constants.separators.parameters.search import search_affine

        return search_affine(self.directions, master, budget)

    def concluded(self, outcome: Outcome) -> Outcome:
        master = outcome.master
        master.lower = master.lower.binding()
        confirm_affine(master.instance.question, master.lower.cuts.models)
        return super().concluded(outcome)

    def _partial_bound(self, network: Network, options: Options) -> float:
        if network.homes.dropped.any():
            return 0.0
        route = self.single_lifts
        return route.with_gap_errors(route.solve(network.question, options)).lower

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

    def search(self, master: MasterLP, budget: Budget) -> bool:
        from del_opt.constants.separators.parameters.search import search_curved

        structure = parametric_in(self.structure)
        assert structure is not None
        return search_curved(structure, master, budget)

    def concluded(self, outcome: Outcome) -> Outcome:
        if outcome.status in (Status.SOLVED, Status.INTERRUPTED):
            return outcome
        has_cuts = outcome.master.lower.value > 0
        found = "the confusing θ that a search found" if has_cuts else "a search that found no confusing θ"
        why = (
            f"With affine=False, the lower end comes from {found}, and the upper end is that of a learner that does "
            "not know the form of the laws. Parameters in which `build` is affine would close the bracket."
        )
        return outcome._replace(why=f"{why} {outcome.why}".strip())
