"""One linear structure in its parameters, beside a half of each law that is free."""

import numpy as np

from del_opt._support.arrays import Floats, totals_by
from del_opt.constants.engine.cutting_planes import Separator
from del_opt.constants.engine.master import MasterLP
from del_opt.constants.routes.parametric import InParameters, directions_of
from del_opt.constants.separators.parameters.shared import SharedLifts
from del_opt.constants.separators.parameters.shared_separator import SharedLiftSeparator
from del_opt.formulations.directions import Directions
from del_opt.formulations.question import Question
from del_opt.model.mdp import MDP
from del_opt.structures.in_parameters import is_partly_in_parameters
from del_opt.structures.linear import LinearRewards

_FEW_MOVES = 300  # Up to so many free transitions, the cone programmes are the faster.


class PartlyInParameters(InParameters):
    """`LinearMixture` with free rewards, or `LinearRewards` with free transitions."""

    def applies(self) -> bool:
        is_small = self.mdp.available.size * self.mdp.n_states <= _FEW_MOVES
        if is_small and any(isinstance(part, LinearRewards) for part in self.structure.as_parts()):
            return False
        return is_partly_in_parameters(self.structure, self.mdp)

    def separator(self, master: MasterLP, directions: Directions) -> Separator:
        return SharedLiftSeparator(master, SharedLifts(master.instance.question, directions))

    def nearest(self, question: Question, pair: int, rates: Floats) -> MDP | None:
        lifts = SharedLifts(question, directions_of(question), np.intersect1d(question.liftable, pair))
        if not len(lifts):
            return None
        step = lifts.nearest(_positive(lifts, rates, 1e-7), np.array([0]), 1e-8).steps[0]
        found = lifts.cut(0, step)
        return None if found is None else found[0].witness(pair).to_mdp(question.mdp)


def _positive(lifts: SharedLifts, rates: Floats, share: float) -> Floats:
    """The flat rates of the suboptimal pairs, with this share of their cost spread over all of them besides."""
    question = lifts.question
    pairs = question.suboptimal
    spare = share * (rates[pairs] @ question.gaps[pairs]) or 1e-100
    return totals_by(pairs, rates[pairs] + spare / len(pairs) / question.gaps[pairs], len(rates))
