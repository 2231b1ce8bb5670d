"""The constant of a horizon whose stages share their laws, under a structure that splits the base MDP.

The programme is that of `communicating.py`, whether or not any state is away. `separators/stages/` has the search.
"""

from typing import ClassVar

from del_opt._support.budget import Budget
from del_opt.constants.engine.master import MasterLP, Upper
from del_opt.constants.proofs.forms import ShareTrees
from del_opt.constants.routes.communicating import Communicating
from del_opt.divergences.laws import Laws
from del_opt.episodic.loop_structure import LoopStructure
from del_opt.model.rewards import RewardModel


class SharedStages(Communicating):
    methods: ClassVar[tuple[str, ...]] = ("exact", "partial")

    def applies(self) -> bool:
        structure = self.structure
        if self.plan is None or not (isinstance(structure, LoopStructure) and structure.links_stages):
            return False
        asks_for_k = self.method == "exact" or bool(self.plan.recurrent.all())
        return asks_for_k and structure.base.splits and Laws.of(self.mdp, structure.freedom).reward_form is not None

    def require(self, reward_model: RewardModel) -> None:
        """The search needs no cone programme, and `applies` has seen that it can tilt the rewards."""

    def search(self, master: MasterLP, budget: Budget) -> bool:
        from del_opt.constants.separators.stages.search import StageSearch

        instance = master.instance
        if not len(instance.columns):
            master.offer_upper(Upper.of(instance, instance.costs, ShareTrees(())))
            return False
        instance.flows.require()
        return StageSearch(master, budget).run()
