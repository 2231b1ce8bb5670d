"""The two separators of a `RewardSpace`, in turns of growing length."""

from del_opt._support.blas_threads import one_blas_thread
from del_opt._support.budget import Budget
from del_opt.constants.engine.cutting_planes import cutting_planes
from del_opt.constants.engine.master import MasterLP
from del_opt.constants.separators.rewards.separators import AffinePotentialSeparator, RewardSeparator
from del_opt.constants.separators.rewards.space import RewardSpace

_FIRST_STEPS = 40
_FEWEST_STEPS = 5  # With fewer, the affine search proves nothing and is not begun.


class RewardSearch:
    def __init__(self, master: MasterLP, space: RewardSpace, *, has_time: bool) -> None:
        self.master = master
        self.above = AffinePotentialSeparator(master, space)
        self.below = RewardSeparator(master, self.above.search, has_time=has_time)
        self._weight_of_lower = 1 if has_time else 3
        self._turn = _FIRST_STEPS * self.above.search.work_of_step

    @property
    def is_done(self) -> bool:
        return self.master.is_closed or (self.above.is_done() and self.below.is_done())

    def run(self, budget: Budget) -> None:
        """It can be run again, and then goes on from where it was."""
        search = self.above.search
        with one_blas_thread():
            while not (self.is_done or budget.is_spent):
                # The lower bound is the one that is quoted, so a short budget still leaves it a turn.
                share = budget.part(0.4 if self.master.value == 0 else 1)
                if search.n_steps or share.affords(_FEWEST_STEPS * search.work_of_step):
                    cutting_planes(self.above, share.at_most(self._turn))
                elif self.below.is_done():
                    return
                cutting_planes(self.below, budget.at_most(self._weight_of_lower * self._turn))
                self._turn *= 1.5
