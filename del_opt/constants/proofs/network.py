"""The nodes and potentials of the tight constant (Result 13).

Each home is one *node*, and each away state is another. A *column* is a pair that optimal play does not keep, at a
state that is not dropped. A *potential* v has a number for each node, and stands for the bias w = h + v. Under it,

    δ_v(i) = δ(i) + v(x) − p(·|i)·v,   and   Σ η δ_v = Σ η δ   for every flow η.

Where optimal play returns to every state, there is one node, and the columns are the suboptimal pairs.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints, entry_rows, totals_by
from del_opt.constants.proofs.setting import Setting
from del_opt.model.validation import FLOAT64


@dataclass(frozen=True, eq=False)
class Network:
    setting: Setting

    @cached_property
    def node(self) -> Ints:
        """That of each state, with the homes first; −1 if it is dropped."""
        homes = self.setting.homes
        labels = np.where(homes.home >= 0, homes.home, homes.n_homes + np.arange(len(homes.home)))
        node = np.full(len(labels), -1)
        node[~homes.dropped] = np.unique(labels[~homes.dropped], return_inverse=True)[1]
        return node

    @cached_property
    def n_nodes(self) -> int:
        return int(self.node.max()) + 1

    @cached_property
    def region(self) -> Ints:
        """That of each node."""
        region = np.zeros(self.n_nodes, dtype=int)
        region[self.node[self.node >= 0]] = self.setting.homes.region[self.node >= 0]
        return region

    @cached_property
    def kept(self) -> Bools:
        """The pairs that a confusing MDP must leave alone, flat. What lies at dropped states, no learner sees."""
        homes = self.setting.homes
        return (homes.kept & ~homes.dropped[:, None]).ravel()

    @cached_property
    def columns(self) -> Ints:
        homes = self.setting.homes
        return np.flatnonzero(self.setting.mdp.available & ~homes.kept & ~homes.dropped[:, None])

    @cached_property
    def source(self) -> Ints:
        """The node of each column."""
        return self.node[self.columns // self.setting.mdp.n_actions]

    @cached_property
    def gaps(self) -> Floats:
        return self.setting.gaps[self.columns]

    @cached_property
    def exits(self) -> sparse.csr_array:
        """For each column, its chance of leading to each other node."""
        laws = self.setting.mdp.kernel[self.columns]
        owners = entry_rows(laws.indptr)
        heads = self.node[laws.indices]
        leaves = heads != self.source[owners]
        shape = (len(self.columns), self.n_nodes)
        return sparse.csr_array((laws.data[leaves], (owners[leaves], heads[leaves])), shape=shape)

    @cached_property
    def drifts(self) -> sparse.csr_array:
        """Row i, times a potential, is v(x) − p·v. The transpose, times rates, is each node's outflow less inflow."""
        places = (np.arange(len(self.columns)), self.source)
        return sparse.csr_array((self.exits.sum(axis=1), places), shape=self.exits.shape) - self.exits

    @cached_property
    def classes(self) -> Ints:
        """For each column, a number from 0 that it shares with those that are tied to it."""
        classes = self.setting.classes
        return np.unique(self.columns if classes is None else classes[self.columns], return_inverse=True)[1]

    @cached_property
    def rigid(self) -> Bools:
        """The columns that are tied to a kept pair, and so cannot change."""
        classes = self.setting.classes
        if classes is None:
            return np.zeros(len(self.columns), dtype=bool)
        return np.isin(classes[self.columns], classes[self.kept])

    def flat(self, rates: Floats) -> Floats:
        """The columns' rates among all pairs."""
        return totals_by(self.columns, rates, len(self.kept))

    def errors_under(self, potential: Floats) -> Floats:
        """How far each column's δ_v can be from the true one."""
        return self.setting.rounding.gap_errors[self.columns] + 8 * FLOAT64 * (abs(self.drifts) @ np.abs(potential))

    def gaps_under(self, potential: Floats) -> Floats:
        return self.gaps + self.drifts @ potential

    def least_gaps_under(self, potential: Floats) -> Floats:
        return self.gaps_under(potential) - self.errors_under(potential)

    def bias_under(self, potential: Floats) -> Floats:
        """w. It is least at the dropped states, so that nothing is gained by moving mass to them."""
        bias = self.setting.plan.heights + potential[self.node]
        return np.where(self.node >= 0, bias, bias[self.node >= 0].min())

    def rooms_under(self, potential: Floats) -> Floats:
        """By how much each column can pass its target."""
        ceilings = self.setting.ceilings(self.bias_under(potential))[self.columns]
        return np.where(self.rigid, 0, ceilings) - self.gaps_under(potential)

    def cannot_pass(self, potential: Floats) -> Bools:
        """The columns that no law lifts above their targets by more than rounding."""
        noise = 4 * FLOAT64 * np.abs(potential).max()
        return self.rooms_under(potential) + noise <= self.setting.rounding.of_values[self.columns]

    def setting_under(self, potential: Floats) -> Setting:
        """The setting with w in place of h, in which every column is liftable and no dropped pair is available."""
        plan = self.setting.plan
        reachable = self.node >= 0
        gaps = np.where(reachable[:, None], plan.gaps, np.inf)
        gaps.flat[self.columns] = self.gaps_under(potential)
        errors = self.flat(self.errors_under(potential)).reshape(gaps.shape)
        heights = self.bias_under(potential)
        shifted = replace(
            plan,
            bias=heights - heights.min(),
            heights=heights,
            gaps=gaps,
            gap_errors=errors,
            roundings=plan.roundings + 4 * errors,
            recurrent=reachable,
        )
        return replace(self.setting, plan=shifted)
