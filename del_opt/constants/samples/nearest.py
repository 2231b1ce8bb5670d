"""The separator that finds the nearest confusing MDP of each pair. If the problem is convex, it proves both ends."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats
from del_opt._support.budget import Budget
from del_opt.constants.engine.cuts import Cuts
from del_opt.constants.engine.cutting_planes import VERTEX_SHARE, Separation, Separator
from del_opt.constants.engine.instance import Instance
from del_opt.constants.engine.master import MasterLP, Upper
from del_opt.constants.proofs.samples.forms import InformationProof
from del_opt.constants.samples.descent import Descents, Found, Nearest
from del_opt.constants.samples.encloser import Encloser
from del_opt.constants.samples.problem import Identification
from del_opt.constants.samples.rate_model import RateModel

_MOST_ENTRIES = 2e6  # in the rows of one round's MDPs, unless they are fewer than
_FEWEST_RIVALS = 20
_NO_INFORMATION = 1e-12
NEXT_TO_NONE = 1e-4  # the sum of the rates with which a search shows that no MDP is confusing


class NearestModels(Separator):
    patience = 12

    def __init__(self, master: MasterLP, finder: Descents, model: RateModel) -> None:
        super().__init__(master)
        self.finder = finder
        self.model = model
        self.problem = problem = finder.problem
        entries = problem.mdp.n_states * problem.table.chances.shape[1]
        count = len(problem.rivals) if problem.is_convex else max(_FEWEST_RIVALS, int(_MOST_ENTRIES / entries))
        self.rivals = model.dearest(count)
        """Those that are searched. The rest cost little, and have only the closed form."""
        self.centre: Floats | None = None
        """The query that came nearest to the lower end."""
        self.wanted = 0.0
        """The shortfall at which the lower end is good enough."""
        self._information = np.inf
        self._trusts_model = True
        self._shortfalls: list[float] = []

    @property
    def shortfall(self) -> float:
        """How far the lower end is below what the centre would cost, if no other MDP were confusing."""
        if self.centre is None:
            return 1.0
        self._information = min(self._information, self.master.least_information(self.centre))
        return self._shortfall_of(self.centre, self._information)

    def _shortfall_of(self, rates: Floats, information: float) -> float:
        master = self.master
        if information == np.inf:
            return 0.0 if self.model.is_empty else 1.0
        if self.instance.constraints is None:
            return 1 - master.value * information / rates.sum()
        return max(1 - information, 0) + max(1 - master.value / rates.sum(), 0)

    def is_done(self) -> bool:
        recent = self._shortfalls[-int(self.patience) :]
        has_stalled = len(recent) == self.patience and recent[-1] > 0.9 * recent[0]
        return has_stalled or (not self.finder.proves and self.shortfall <= self.wanted)

    def resume(self) -> None:
        """Another search has left new starts with the finder, so the centre may be worse than it seemed."""
        self._shortfalls = []
        self._information = 0.0
        self._trusts_model = True

    @property
    def _looseness(self) -> float:
        return max(self.master.accuracy / 3, min(self.shortfall / 3, 1e-2))

    def query(self, budget: Budget) -> Floats:
        model = self.model
        master = self.master
        if model.is_empty and not master.rates.any():
            return NEXT_TO_NONE * model.even
        if self._trusts_model or self.centre is None or not master.rates.any():
            rates = model.cheapest(self.centre, budget)
        else:
            rates = VERTEX_SHARE * master.rates + (1 - VERTEX_SHARE) * self.centre
        rates = rates if rates.any() else master.rates
        return rates + self._looseness / 10 * rates.sum() * model.even

    def separate(self, query: Floats, budget: Budget) -> Iterator[Separation]:
        rates = self.instance.flat(query)
        before = self.shortfall
        answers = self.add_cuts(query, self._looseness, budget)
        yield Separation(upper=self._upper(query, answers) if self.finder.proves else None)

        information = self.master.least_information(query)
        is_better = self.centre is None or self._shortfall_of(query, information) <= self.shortfall
        if is_better or self._trusts_model:
            for pair, answer in answers.items():
                self.model.learn(pair, answer.found, rates)
        if is_better:
            self.centre = query
            self._information = information
        # Where the information has kinks, the LP's own vertex is the better guide.
        self._trusts_model = not self._trusts_model or self.shortfall < before / 2 or before == 1
        self._shortfalls.append(self.shortfall)

    def add_cuts(self, query: Floats, accuracy: float, budget: Budget) -> dict[int, Nearest]:
        """Give the master each rival's nearest MDPs, the dearest first."""
        rates = self.instance.flat(query)
        answers: dict[int, Nearest] = {}
        allowed = budget if self.master.cuts else budget.with_grace()
        for pair in self.rivals:
            if allowed.is_spent:
                break
            answers[pair] = self.finder.nearest(pair, rates, accuracy, budget)
        found = [each for answer in answers.values() if answer.is_in_structure for each in answer.found]
        self.master.add(self._cuts(found))
        return answers

    def why_stalled(self) -> str:
        return self.finder.why_stalled()

    def _cuts(self, found: list[Found]) -> Cuts:
        columns = self.instance.columns
        pairs = np.concatenate([np.zeros(0, int), *(each.pairs for each in found)])
        divergences = np.concatenate([np.zeros(0), *(each.divergences for each in found)])
        starts = np.cumsum([0, *(len(each.pairs) for each in found)])
        rows = sparse.csr_array((divergences, np.searchsorted(columns, pairs), starts), (len(found), len(columns)))
        rows.eliminate_zeros()
        return Cuts.of(self.instance, [each.model for each in found], rows)

    def _upper(self, query: Floats, answers: dict[int, Nearest]) -> Upper | None:
        problem = self.problem
        unseen = np.array([pair for pair in self.rivals if pair not in answers], dtype=int)
        shown = [answer.proved for answer in answers.values()]
        if len(unseen):
            shown += Encloser(problem, self.instance.flat(query), 1.0).information(unseen).tolist()
        least = min(float(np.min(shown)), 1e6)
        lifts = tuple(proof for answer in answers.values() for proof in answer.proofs)
        proof = InformationProof(lifts, whole_branches=self.finder.whole_branches)
        if not self.master.cuts:
            return upper_with_no_cuts(self.instance, problem, query, proof, least)
        return proved_upper(self.instance, query, proof, least)


def proved_upper(instance: Instance, rates: Floats, proof: InformationProof, information: float) -> Upper | None:
    """From rates that `proof` shows to give this information."""
    return (
        Upper.of(instance, rates / information, proof.times(1 / information)) if information > _NO_INFORMATION else None
    )


def upper_with_no_cuts(
    instance: Instance, problem: Identification, rates: Floats, proof: InformationProof, information: float
) -> Upper | None:
    """If no MDP is confusing, the same multipliers may show that no sample is needed. The checker decides."""
    if information > _NO_INFORMATION:
        for share, factor in ((0, 1e6), (1, 1)):
            scaled = proof.times(factor / information)
            tried = share * rates / information
            if problem.verdicts.accepts(instance.flat(tried), scaled):
                return Upper.of(instance, tried, scaled)
    return None
