"""A structure on the base MDP as a structure on the loop, in which the stages and the restarts are also known."""

from functools import cached_property

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, entry_rows, repeats_in_groups
from del_opt._support.size_limits import require_within
from del_opt.episodic.layout import NONE
from del_opt.episodic.problem import Episodic
from del_opt.errors import StructureError
from del_opt.model.mdp import MDP
from del_opt.structures.base import Distances, Structure, scope_of
from del_opt.structures.membership import coordinate_units
from del_opt.structures.region import EQUAL, Region, coordinates, differences, reward_coordinates
from del_opt.structures.scope import Scope
from del_opt.structures.subclasses import in_full


class LoopStructure(Structure, built_in=True):
    """The loops of the base MDPs in `stated`, as far as its `freedom`, `scope`, `classes` and `distances` say.

    Attributes:
        problem: the `Episodic` whose loop this is a structure for.
        stated: the user's structure, on the base MDP.
    """

    def __init__(self, problem: Episodic, stated: Structure) -> None:
        self.problem = problem
        self.stated = stated
        self.base: Structure = in_full(stated)
        self.methods = self.base.methods
        self.freedom = self.base.freedom
        self.splits = self.base.splits and not self.links_stages
        self.couples_states = self.base.couples_states or self.links_stages
        self.takes_joint_rewards = self.base.takes_joint_rewards

    @property
    def name(self) -> str:
        return self.stated.name

    @cached_property
    def _base_classes(self) -> Ints | None:
        return self.base.classes(*self.problem.mdp.available.shape)

    @cached_property
    def groups(self) -> Ints:
        """For each pair of the loop, a number that it shares with those that show the same base law; or NONE."""
        return self._numbered(across_stages=self.problem.stationary)

    def _numbered(self, across_stages: bool) -> Ints:
        layout = self.problem.layout
        live = layout.base_pairs != NONE
        laws = layout.base_pairs if self._base_classes is None else self._base_classes[layout.base_pairs]
        keys = laws if across_stages else layout.pair_layers * layout.base_available.size + laws
        numbers = np.full(len(live), NONE)
        numbers[live] = np.unique(keys[live], return_inverse=True)[1]
        return numbers

    @cached_property
    def links_stages(self) -> bool:
        """Whether some law is known to be the same at two stages."""
        return self.problem.stationary and bool(self.groups.max() < self._numbered(across_stages=False).max())

    def classes(self, n_states: int, n_actions: int) -> Ints | None:
        """One base law leads to different states of the loop at different stages, so no class spans two stages."""
        if self._base_classes is None:
            return None
        classes = self._numbered(across_stages=False)
        alone = classes == NONE
        classes[alone] = classes.max() + 1 + np.arange(np.count_nonzero(alone))
        return classes

    def scope(self, n_states: int, n_actions: int) -> Scope:
        return self._scope

    @cached_property
    def base_scope(self) -> Scope:
        """For each pair of the loop, what may change, with next states as in the base MDP."""
        layout = self.problem.layout
        nowhere = np.zeros((1, len(layout.start)), dtype=bool)
        sets = sparse.csr_array(np.vstack([layout.reached, nowhere]))
        set_of = np.where(layout.shows_row, layout.pair_next_layers, layout.n_layers)
        scope = Scope(sets, set_of, layout.base_pairs != NONE)
        stated = scope_of(self.base, layout.base_available)
        if stated is not None:
            pairs = layout.base_pairs
            scope = scope.intersection(Scope(stated.sets, stated.set_of[pairs], stated.rewards[pairs]))
        return scope.shared_within(self.groups, layout.shows_row) if self.links_stages else scope

    @cached_property
    def _scope(self) -> Scope:
        layout = self.problem.layout
        scope = self.base_scope
        next_layers = np.where(layout.shows_row, layout.pair_next_layers, 0)
        couples, set_of = np.unique(scope.set_of * layout.n_layers + next_layers, return_inverse=True)
        numbers, layers = np.divmod(couples, layout.n_layers)
        require_within("dense_entries", int(np.diff(scope.sets.indptr)[numbers].sum()))
        sets = scope.sets[numbers]
        states = layout.positions[layers[entry_rows(sets.indptr)], sets.indices]
        return Scope(
            sparse.csr_array((sets.data, states, sets.indptr), (len(couples), layout.n_states)), set_of, scope.rewards
        )

    def distances(self, n_states: int, n_actions: int) -> Distances | None:
        layout = self.problem.layout
        of_base = self.base.distances(*layout.base_available.shape)
        if of_base is None:
            return None
        require_within("lipschitz_pairs", n_states * n_actions, "Each stage of an episode has its own pairs.")
        live = layout.base_pairs != NONE
        both_live = live[:, None] & live
        same_layer = both_live & (layout.pair_layers[:, None] == layout.pair_layers)
        places = np.ix_(layout.base_pairs, layout.base_pairs)
        of_rewards = np.where(both_live if self.problem.stationary else same_layer, of_base.rewards[places], np.inf)
        of_rows = layout.row_weight * np.minimum(of_base.transitions[places], 2) * layout.shows_row
        of_transitions = np.where(same_layer, of_rows, 2.0)
        np.fill_diagonal(of_rewards, 0)
        np.fill_diagonal(of_transitions, 0)
        return Distances(of_rewards, of_transitions)

    def region(self, mdp: MDP) -> Region:
        return self._ties

    @cached_property
    def _ties(self) -> Region:
        """The constraints that the pairs of each group have equal rewards, and equal rows unless those are hidden."""
        layout = self.problem.layout
        loop = self.problem.loop
        followers, leaders = repeats_in_groups(self.groups, np.flatnonzero(self.groups != NONE))
        of_rewards = differences(loop, reward_coordinates(loop, followers), reward_coordinates(loop, leaders))

        followers, leaders = repeats_in_groups(self.groups, np.flatnonzero(layout.shows_row))
        scope = self.base_scope
        sets = scope.sets[scope.set_of[followers]]
        owners = entry_rows(sets.indptr)

        def places_in(pairs: Ints) -> Ints:
            return pairs * loop.n_states + layout.positions[layout.pair_next_layers[pairs], sets.indices]

        of_rows = differences(loop, places_in(followers[owners]), places_in(leaders[owners]))
        return Region.linear(sparse.vstack([of_rewards, of_rows], format="csr"), EQUAL)

    def violation(self, mdp: MDP, rows: Floats, means: Floats) -> float:
        of_ties = self._ties.violation(coordinates(rows, means), coordinate_units(mdp, means))
        return max(of_ties, self.freedom.violation(mdp, rows, means), self._scope.violation(mdp, rows, means))

    def check(self, mdp: MDP) -> None:
        """The loop is in this structure if the base MDP is in the user's, whose message names its own pairs."""
        if mdp == self.problem.loop:
            self.base.check(self.problem.mdp)
        elif mdp.available.shape != self.problem.loop.available.shape:
            raise StructureError(f"this {self.name} is for the loop of {self.problem!r}, and not for {mdp!r}")
        else:
            super().check(mdp)
