"""The constant of a horizon whose stages share their laws, under a structure that splits the base MDP.

The programme is that of `communicating.py`, whether or not any state is away. `constants/stages/` has the search.
"""

from typing import ClassVar

from del_opt.constants.claims import Status
from del_opt.constants.proofs.forms import ShareTrees
from del_opt.constants.routes.base import Effort
from del_opt.constants.routes.communicating import Communicating
from del_opt.constants.separators.travel.budget import Budget
from del_opt.constants.separators.travel.ends import Ends, Upper
from del_opt.constants.separators.travel.one_potential import flow_programmes
from del_opt.constants.separators.travel.search import searched_by
from del_opt.divergences.laws import Laws
from del_opt.episodic.loop_structure import LoopStructure
from del_opt.errors import SolverError
from del_opt.formulations.network import Network


class SharedStages(Communicating):
    methods: ClassVar[tuple[str, ...]] = ("exact", "partial")

    def applies(self) -> bool:
        structure = self.structure
        if self.plan is None or not (isinstance(structure, LoopStructure) and structure.links_stages):
            return False
        asks_for_k = self.method == "exact" or bool(self.plan.recurrent.all())
        return asks_for_k and structure.base.splits and Laws.of(self.mdp, structure.freedom).reward_form is not None

    def search(self, network: Network, effort: Effort) -> tuple[Ends, Status, str]:
        from del_opt.constants.separators.stages.search import StageSearch

        def run(ends: Ends, budget: Budget) -> bool:
            if not len(network.columns):
                ends.offer_upper(Upper.of(network, network.gaps, ShareTrees(())))
                return False
            flows = flow_programmes(network, effort.backend)
            if flows is None:
                raise SolverError("some states are too hard to reach for double precision")
            return StageSearch(flows, ends, budget).run()

        return searched_by(run, network, effort)
