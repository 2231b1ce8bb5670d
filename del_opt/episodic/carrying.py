"""A structure that couples the pairs of the base MDP, carried over to the loop."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt._support.cutoff import Repeats, check_time
from del_opt._support.size_limits import require_within
from del_opt.episodic.copies import Copy
from del_opt.episodic.knowledge import OnLoop
from del_opt.episodic.layout import NONE
from del_opt.episodic.unrolling import unrolled
from del_opt.model.mdp import MDP
from del_opt.structures.base import scope_of
from del_opt.structures.membership import coordinate_units
from del_opt.structures.region import LazyConstraints, Region, coordinates

_ROUNDING = 1e-13


@dataclass(frozen=True, eq=False)
class _CarriedFamily:
    """Lazy constraints that bear only on what the loop shows."""

    family: LazyConstraints
    copy: Copy
    count: int

    def wanted(self, rows: Floats, means: Floats, active: Bools) -> Ints:
        return self.family.wanted(*self.copy.arrays(coordinates(rows, means)), active)

    def region(self, members: Ints) -> Region:
        return self.copy.carried(self.family.region(members))


class Carried(OnLoop, built_in=True):
    """Behind each stage there is a base MDP in `stated`; if they are stationary, the same one."""

    @cached_property
    def copies(self) -> list[Copy]:
        layout = self.problem.layout
        live = np.flatnonzero(layout.base_pairs != NONE)
        n_copies = 1 if self.problem.stationary else layout.n_layers
        by_copy = np.split(live, np.searchsorted(layout.pair_layers[live], np.arange(1, n_copies)))
        unknown = self._unknown()
        return [Copy(self.problem, pairs, unknown) for pairs in by_copy]

    def _unknown(self) -> Bools:
        mdp = self.problem.mdp
        available = mdp.available.ravel()
        rows = available[:, None] & self.freedom.transitions & (self.freedom.support | (mdp.dense_kernel() > 0))
        rewards = available & self.freedom.rewards
        scope = scope_of(self.base, mdp.available)
        if scope is not None:
            rows &= scope.free_entries()
            rewards &= scope.rewards
        return np.concatenate([rows.ravel(), rewards])

    @cached_property
    def _base_region(self) -> Region:
        return self.base.region(self.problem.mdp)

    @cached_property
    def _families(self) -> list[LazyConstraints]:
        return self.base.lazy_constraints(self.problem.mdp)

    @cached_property
    def _families_in_full(self) -> list[Region]:
        return [family.region(np.arange(family.count)) for family in self._families]

    def _is_lazy(self, copy: Copy, number: int) -> bool:
        """Regions do not share helpers, so all that bears on a free coordinate must be carried at once."""
        return not copy.free.any() or not copy.frees(self._families_in_full[number])

    def _at_once(self, copy: Copy) -> Region:
        numbers = [number for number in range(len(self._families)) if not self._is_lazy(copy, number)]
        return Region.intersection([self._base_region, *(self._families_in_full[number] for number in numbers)])

    def region(self, mdp: MDP) -> Region:
        return self._region

    @cached_property
    def _region(self) -> Region:
        return Region.intersection([self._ties_of_stages, *(copy.carried(self._at_once(copy)) for copy in self.copies)])

    @property
    def _ties_of_stages(self) -> Region:
        return self._ties if self.links_stages else Region.everything(self.problem.loop)

    def lazy_constraints(self, mdp: MDP) -> list[LazyConstraints]:
        return [
            _CarriedFamily(family, copy, family.count)  # type: ignore[misc]
            for copy in self.copies
            for number, family in enumerate(self._families)
            if self._is_lazy(copy, number)
        ]

    def branches(self, mdp: MDP, pair: int, coupled: bool) -> list[Region]:
        """Separate stages have nothing to do with each other, so only that of `pair` is constrained."""
        layout = self.problem.layout
        base_pair = int(layout.base_pairs[pair])
        if base_pair == NONE:
            return [Region.everything(mdp)]
        copy = self.copies[0 if self.problem.stationary else layout.pair_layers[pair]]
        is_coupled_by_others = coupled and not self.couples_states
        parts = self.base.branches(self.problem.mdp, base_pair, self.base.couples_states or is_coupled_by_others)
        return [copy.carried(self._with_shared_helpers(copy, part)) for part in parts]

    def _with_shared_helpers(self, copy: Copy, part: Region) -> Region:
        return Region.intersection([part, self._at_once(copy)]) if copy.frees(part) else part

    @cached_property
    def _base_members(self) -> list[MDP] | None:
        return self.base.members(self.problem.mdp)

    def members(self, mdp: MDP) -> list[MDP] | None:
        return self._members

    @cached_property
    def _members(self) -> list[MDP] | None:
        if self._base_members is None:
            return None
        choices = [self._members_behind(copy, self._base_members) for copy in self.copies]
        remedy = "With separate stages, each stage may follow another of the models; stationary=True has no such cost."
        require_within("union_parts", prod(map(len, choices)) if len(choices) > 1 else 1, remedy)
        loops = []
        repeats = Repeats()
        for chosen in product(*choices):
            with repeats.step():
                loops.append(unrolled(self.problem.layout, chosen))
        return loops

    def _members_behind(self, copy: Copy, listed: list[MDP]) -> list[MDP]:
        """Those that keep to the states that can be reached, and that the loop tells apart."""
        layout = self.problem.layout
        moving = copy.pairs[layout.shows_row[copy.pairs]]
        barred = ~layout.reached[layout.pair_next_layers[moving]]
        distinct = {}
        for member in listed:
            check_time()
            rows = member.dense_kernel()
            if not rows[layout.base_pairs[moving]][barred].any():
                distinct[coordinates(rows, member.rewards)[copy.shown].tobytes()] = member
        return list(distinct.values())

    def violation(self, mdp: MDP, rows: Floats, means: Floats) -> float:
        x = coordinates(rows, means)
        units = coordinate_units(mdp, means)
        of_copies = [self._violation_behind(copy, x, units) for copy in self.copies]
        return max(super().violation(mdp, rows, means), *of_copies)

    def _violation_behind(self, copy: Copy, x: Floats, units: Floats) -> float:
        """φ's own hidden entries are tried first, which spares most calls a solver."""
        base_mdp = self.problem.mdp
        rows, means = copy.arrays(x)
        if self._base_members is not None:
            others = np.array([coordinates(each.dense_kernel(), each.rewards) for each in self._base_members])
            apart = np.abs(others - copy.read(x)) / coordinate_units(base_mdp, means)
            return float(apart.max(axis=1, initial=0, where=copy.shown).min(initial=np.inf))

        changed = np.flatnonzero((rows != base_mdp.dense_kernel()).any(axis=1) | (means != base_mdp.rewards.ravel()))
        if not len(changed):
            return self._own_violation
        with_truth = self.base.violation(base_mdp, rows, means)
        if with_truth <= self._own_violation + _ROUNDING or not copy.free.any():
            return with_truth

        coupled = self.base.couples_states
        _, one_at_each_state = np.unique(changed // base_mdp.n_actions, return_index=True)
        anchors = changed[:1] if coupled else changed[one_at_each_state]
        whole = Region.intersection([self._base_region, *self._families_in_full])
        unions = [
            [Region.intersection([whole, part]) for part in self.base.branches(base_mdp, anchor, coupled)]
            for anchor in anchors.tolist()
        ]
        if not any(copy.frees(part) for parts in unions for part in parts):
            return with_truth
        solved = max(min(copy.carried(part).violation(x, units) for part in parts) for parts in unions)
        return min(with_truth, solved)

    @cached_property
    def _own_violation(self) -> float:
        mdp = self.problem.mdp
        return max(0.0, self.base.violation(mdp, mdp.dense_kernel(), mdp.rewards.ravel()))
