"""A structure that couples the pairs of the base MDP, restated as constraints on the loop."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt._support.cutoff import Repeats, check_time
from del_opt._support.size_limits import require_within
from del_opt.episodic.layout import NONE
from del_opt.episodic.loop_structure import LoopStructure
from del_opt.episodic.stage_models import StageModel
from del_opt.episodic.unrolling import unrolled
from del_opt.model.mdp import MDP
from del_opt.structures.base import scope_of
from del_opt.structures.membership import coordinate_units, membership_tol
from del_opt.structures.region import LazyConstraints, Region, coordinates

_ROUNDING = 1e-13


@dataclass(frozen=True, eq=False)
class _LoopConstraints:
    """Lazy constraints of the base MDP, on the loop. They must involve only entries that the loop shows."""

    family: LazyConstraints
    model: StageModel
    count: int

    def wanted(self, rows: Floats, means: Floats, active: Bools) -> Ints:
        return self.family.wanted(*self.model.arrays(coordinates(rows, means)), active)

    def region(self, members: Ints) -> Region:
        return self.model.on_loop(self.family.region(members))


class CoupledLoopStructure(LoopStructure, built_in=True):
    """The laws of each stage must be those of some base MDP in `stated`; if stationary, of the same one."""

    @cached_property
    def stage_models(self) -> list[StageModel]:
        layout = self.problem.layout
        live = np.flatnonzero(layout.base_pairs != NONE)
        n_models = 1 if self.problem.stationary else layout.n_layers
        by_model = np.split(live, np.searchsorted(layout.pair_layers[live], np.arange(1, n_models)))
        unknown = self._unknown()
        return [StageModel(self.problem, pairs, unknown) for pairs in by_model]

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

    def _is_lazy(self, model: StageModel, number: int) -> bool:
        """Regions do not share helper variables, so all constraints on a free entry must be in one region."""
        return not model.free.any() or not model.frees(self._families_in_full[number])

    def _at_once(self, model: StageModel) -> Region:
        numbers = [number for number in range(len(self._families)) if not self._is_lazy(model, number)]
        return Region.intersection([self._base_region, *(self._families_in_full[number] for number in numbers)])

    def region(self, mdp: MDP) -> Region:
        return self._region

    @cached_property
    def _region(self) -> Region:
        return Region.intersection(
            [
                self._ties_of_stages,
                *(model.on_loop(self._at_once(model)) for model in self.stage_models),
            ]
        )

    @property
    def _ties_of_stages(self) -> Region:
        return self._ties if self.links_stages else Region.everything(self.problem.loop)

    def lazy_constraints(self, mdp: MDP) -> list[LazyConstraints]:
        return [
            _LoopConstraints(family, model, family.count)  # type: ignore[misc]
            for model in self.stage_models
            for number, family in enumerate(self._families)
            if self._is_lazy(model, number)
        ]

    def branches(self, mdp: MDP, pair: int, coupled: bool) -> list[Region]:
        """Separate stages have nothing to do with each other, so only that of `pair` is constrained."""
        layout = self.problem.layout
        base_pair = int(layout.base_pairs[pair])
        if base_pair == NONE:
            return [Region.everything(mdp)]
        model = self.stage_models[0 if self.problem.stationary else layout.pair_layers[pair]]
        is_coupled_by_others = coupled and not self.couples_states
        parts = self.base.branches(self.problem.mdp, base_pair, self.base.couples_states or is_coupled_by_others)
        return [model.on_loop(self._with_shared_helpers(model, part)) for part in parts]

    def _with_shared_helpers(self, model: StageModel, part: Region) -> Region:
        return Region.intersection([part, self._at_once(model)]) if model.frees(part) else part

    @cached_property
    def _base_members(self) -> list[MDP] | None:
        return self.base.members(self.problem.mdp)

    def members(self, mdp: MDP) -> list[MDP] | None:
        return self._members

    @cached_property
    def _members(self) -> list[MDP] | None:
        if self._base_members is None:
            return None
        choices = [self._members_behind(model, self._base_members) for model in self.stage_models]
        remedy = "With separate stages, each stage may follow another of the models; stationary=True has no such cost."
        require_within("union_parts", prod(map(len, choices)) if len(choices) > 1 else 1, remedy)
        loops = []
        repeats = Repeats()
        for chosen in product(*choices):
            with repeats.step():
                loops.append(unrolled(self.problem.layout, chosen))
        return loops

    def _members_behind(self, model: StageModel, listed: list[MDP]) -> list[MDP]:
        """The members that stay within the reachable states, without those that give the same loop as another."""
        layout = self.problem.layout
        moving = model.pairs[layout.shows_row[model.pairs]]
        barred = ~layout.reached[layout.pair_next_layers[moving]]
        distinct = {}
        for member in listed:
            check_time()
            rows = member.dense_kernel()
            if not rows[layout.base_pairs[moving]][barred].any():
                distinct[coordinates(rows, member.rewards)[model.shown].tobytes()] = member
        return list(distinct.values())

    def violation(self, mdp: MDP, rows: Floats, means: Floats) -> float:
        x = coordinates(rows, means)
        units = coordinate_units(mdp, means)
        of_models = [self._violation_behind(model, x, units) for model in self.stage_models]
        return max(super().violation(mdp, rows, means), *of_models)

    def _violation_behind(self, model: StageModel, x: Floats, units: Floats) -> float:
        """The hidden entries are first taken to be φ's own, which spares most calls a solver."""
        base_mdp = self.problem.mdp
        rows, means = model.arrays(x)
        if self._base_members is not None:
            others = np.array([coordinates(each.dense_kernel(), each.rewards) for each in self._base_members])
            apart = np.abs(others - model.read(x)) / coordinate_units(base_mdp, means)
            return float(apart.max(axis=1, initial=0, where=model.shown).min(initial=np.inf))

        changed = np.flatnonzero((rows != base_mdp.dense_kernel()).any(axis=1) | (means != base_mdp.rewards.ravel()))
        if not len(changed):
            return self._own_violation
        with_truth = self.base.violation(base_mdp, rows, means)
        # A learner's base MDP has placeholders, which can be far outside the structure.
        by_rounding = min(self._own_violation, 4 * membership_tol(base_mdp))
        if with_truth <= by_rounding + _ROUNDING or not model.free.any():
            return with_truth

        coupled = self.base.couples_states
        _, one_at_each_state = np.unique(changed // base_mdp.n_actions, return_index=True)
        anchors = changed[:1] if coupled else changed[one_at_each_state]
        whole = Region.intersection([self._base_region, *self._families_in_full])
        unions = [
            [Region.intersection([whole, part]) for part in self.base.branches(base_mdp, anchor, coupled)]
            for anchor in anchors.tolist()
        ]
        if not any(model.frees(part) for parts in unions for part in parts):
            return with_truth
        solved = max(min(model.on_loop(part).violation(x, units) for part in parts) for parts in unions)
        return min(with_truth, solved)

    @cached_property
    def _own_violation(self) -> float:
        mdp = self.problem.mdp
        return max(0.0, self.base.violation(mdp, mdp.dense_kernel(), mdp.rewards.ravel()))
