"""The separator of a finite structure, which lists the members that are confusing."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import numpy as np

from del_opt._support.budget import Budget
from del_opt._support.cutoff import CLOCK, OutOfTime, cut_off_at
from del_opt.constants.engine.cuts import Cuts
from del_opt.constants.engine.cutting_planes import Separation, Separator
from del_opt.constants.engine.master import MasterLP, Upper
from del_opt.constants.proofs.forms import UpperProof
from del_opt.divergences.witness import Witness

_FOR_THE_LIST = 0.7  # of the time that is left; the LP needs the rest
_MOMENT = 0.2  # seconds


class ListedMembers(Separator):
    """It needs no query. The lower bound counts only the members that are confusing beyond doubt."""

    def __init__(
        self,
        master: MasterLP,
        confusing: Iterable[Witness],
        is_sound: Callable[[Witness], bool] = lambda member: True,
        proof: UpperProof | None = None,
    ) -> None:
        super().__init__(master)
        self.confusing = confusing
        self.is_sound = is_sound
        self.proof = proof

    def start(self, budget: Budget) -> Iterator[Separation]:
        instance = self.instance
        found = []
        is_whole = False  # Even a small MDP may have more members than there is time for.
        moment = _FOR_THE_LIST * budget.cutoff + (1 - _FOR_THE_LIST) * CLOCK.now()
        with suppress(OutOfTime), cut_off_at(moment, at_least=_MOMENT):
            for member in self.confusing:
                found.append(
                    (member, member.information(instance.question.mdp, instance.columns), self.is_sound(member))
                )
            is_whole = True
        cuts = Cuts.of(instance, [member for member, _, _ in found], [row for _, row, _ in found])
        sound = np.flatnonzero([is_sound for _, _, is_sound in found])
        yield Separation(cuts.at(sound))
        if not is_whole:
            raise OutOfTime
        rates = self.master.rates if len(sound) == len(cuts) else self.master.cheapest(cuts.rows)
        yield Separation(upper=Upper.of(instance, rates, self.proof))

    def is_done(self) -> bool:
        return True
