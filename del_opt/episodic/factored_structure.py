"""Factored dynamics on the loop of an episodic problem: each stage has its own tables, unless they are stationary."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt.episodic.coupled_structure import CoupledLoopStructure
from del_opt.episodic.layout import NONE
from del_opt.episodic.loop_structure import LoopStructure
from del_opt.errors import MethodError
from del_opt.model.mdp import MDP
from del_opt.model.rewards import RewardModel
from del_opt.structures.base import Intersection, Structure
from del_opt.structures.factored import Factored, factored_in
from del_opt.structures.known import Unstructured
from del_opt.structures.linear import LinearRewards
from del_opt.structures.products import Factoring, products
from del_opt.structures.tables import Behind, Tables


class FactoredLoopStructure(LoopStructure, built_in=True):
    """A *model* is the base MDP behind one stage, or behind all if they are stationary."""

    @property
    def n_models(self) -> int:
        return 1 if self.problem.stationary else self.problem.layout.n_layers

    @cached_property
    def models(self) -> Ints:
        """That of each pair of the loop."""
        return self.problem.layout.pair_layers.clip(0, self.n_models - 1)

    @cached_property
    def base_factoring(self) -> Factoring:
        return factoring_of(self.base, self.problem.layout.base_available)

    @cached_property
    def factoring(self) -> Factoring:
        """The rows of each model in turn."""
        layout = self.problem.layout
        base = self.base_factoring
        labels = base.labels[layout.base_pairs] + base.n_rows * self.models[:, None]
        return replace(
            base,
            labels=np.where(layout.shows_row[:, None], labels, NONE),
            n_rows=self.n_models * base.n_rows,
            arrivals=layout.positions,
            layers=layout.pair_next_layers,
            weight=layout.row_weight,
        )

    @cached_property
    def behind(self) -> Behind:
        return Behind(self.problem.mdp, self.base, self.base_factoring, self.problem.layout.base_pairs, self.models)

    @cached_property
    def _others(self) -> LoopStructure:
        """What the other parts of the structure say of the loop."""
        parts = [part for part in self.base.as_parts() if not isinstance(part, Factored)]
        others = Intersection((Unstructured(), *parts))
        return (LoopStructure if others.splits else CoupledLoopStructure)(self.problem, others)

    def violation(self, mdp: MDP, rows: Floats, means: Floats) -> float:
        of_products = float(self.factoring.misfits(rows).max())
        return max(of_products, self._others.violation(mdp, rows, means), self._hidden_violation(rows))

    def _hidden_violation(self, rows: Floats) -> float:
        """A row also moves the base pairs that the loop does not show, and what is known of those must still hold."""
        mdp = self.problem.mdp
        base = self.base_factoring
        knowing = [part for part in self.base.as_parts() if part.splits]
        if self.freedom.support and self.base.scope(*mdp.available.shape) is None:
            return 0.0
        worst = 0.0
        for tables in self.behind.tables_by_model(self.factoring.tables_in(rows)):
            whole = np.zeros(mdp.kernel.shape)
            whole[base.pairs] = products(tables[base.labels[base.pairs]], base.sizes)
            worst = max([worst, *(part.violation(mdp, whole, mdp.rewards.ravel()) for part in knowing)])
        return worst


def factored_loop_in(structure: Structure) -> FactoredLoopStructure | None:
    return next((part for part in structure.as_parts() if isinstance(part, FactoredLoopStructure)), None)


def is_factored(structure: Structure) -> bool:
    return factored_in(structure) is not None or factored_loop_in(structure) is not None


def is_solved_in_tables(structure: Structure, mdp: MDP) -> bool:
    """Whether it is factored, and no finite list of members takes the place of the tables."""
    return is_factored(structure) and structure.members(mdp) is None


def factoring_of(structure: Structure, available: Bools) -> Factoring:
    """That of a structure which `is_factored`."""
    if (loop := factored_loop_in(structure)) is not None:
        return loop.factoring
    factored = factored_in(structure)
    assert factored is not None
    return factored.factoring(available, structure.classes(*available.shape))


def tables_of(mdp: MDP, structure: Structure, known: Bools) -> Tables:
    """What a confusing MDP may change, if it keeps the `known` pairs."""
    require_solvable(structure, mdp.reward_model)
    loop = factored_loop_in(structure)
    return Tables(mdp, structure, known, factoring_of(structure, mdp.available), None if loop is None else loop.behind)


def require_solvable(structure: Structure, reward_model: RewardModel) -> None:
    loop = factored_loop_in(structure)
    parts = [part for part in (structure if loop is None else loop.base).as_parts() if not part.splits]
    kinds = [Factored if isinstance(part, Factored) else type(part) for part in parts]
    if kinds not in ([Factored], [Factored, LinearRewards], [LinearRewards, Factored]):
        raise MethodError(
            f"{structure.name} cannot be solved. One Factored can be joined with known rewards, transitions or "
            "support, with Support and Tied, and with one LinearRewards."
        )
    if structure.freedom.rewards and reward_model.tilt_form is None:
        raise MethodError(f"with {reward_model} rewards, Factored needs KnownRewards()")
