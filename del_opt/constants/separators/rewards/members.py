"""From a rough change of the rewards to a confusing MDP that lies exactly in the structure."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.budget import Budget
from del_opt.constants.separators.rewards.space import RewardSpace
from del_opt.constants.vetting import policy_flaw
from del_opt.divergences.witness import Witness
from del_opt.formulations.network import Network
from del_opt.model.validation import FLOAT64
from del_opt.structures.lipschitz_nearby import has_only_edges

_MARGIN = 1e-7  # of m·δ
_OUTWARD_STEPS = 5
_SLACK = 1e-5  # A projection aims this much higher, and is then taken back inside the structure.


class NewRewards(NamedTuple):
    """φ with other mean rewards, under which a closed class of these columns gains more than g."""

    network: Network
    means: Floats
    columns: Ints
    lifted: int

    def witness(self, lifted: int) -> Witness:
        network = self.network
        mdp = network.question.mdp
        pairs = np.flatnonzero(self.means != mdp.rewards.ravel())
        policy = np.full(network.n_nodes, -1)
        policy[network.source[self.columns]] = self.columns
        return Witness(lifted, pairs, mdp.kernel[pairs], self.means[pairs], policy=network.actions_of(policy))


class Member(NamedTuple):
    model: NewRewards
    row: Floats
    """Its KL at each column."""


class Members:
    def __init__(self, space: RewardSpace) -> None:
        self.space = space
        self.network = network = space.network
        question = network.question
        self._available = np.flatnonzero(question.mdp.available)
        self._is_only_distances = has_only_edges(question.structure, question.mdp)
        rounding = 64 * FLOAT64 * (np.abs(space.means) + question.mdp.reward_scale + question.plan.span)
        self._needs = (1 + _MARGIN) * network.gaps + 4 * question.rounding.gap_errors[network.columns] + rounding
        n_pairs = len(space.all_means)
        self._work_of_distances = 50 + 0.002 * n_pairs**2
        self._work_of_check = 100 + 0.002 * n_pairs**2
        if not self._is_only_distances:
            self._work_of_check += 5e3 + 0.02 * n_pairs**2 * question.mdp.n_states
        self._fixed = np.flatnonzero((network.flow.kept.ravel() | ~question.laws.free_rewards)[self._available])
        self._hits = 0
        """How much more often than not a change was a member with no projection."""

    def near(self, change: Floats, flow: Floats, rates: Floats, budget: Budget) -> Member | None:
        """The MDP in which this flow only just gains, if one is found."""
        space = self.space
        if space.basis is not None:
            change = space.basis @ change[space.independent]
        if self._hits > -3 or space.region is None:
            found = self._along(self.network.flat(change), flow, budget)
            self._hits += -1 if found is None else 1
            if found is not None:
                return found
        projected = space.projected(change, rates, budget, flow / (flow @ self._needs) / (1 + _SLACK))
        return None if projected is None else self._along(projected, flow, budget)

    def _along(self, deviation: Floats, flow: Floats, budget: Budget) -> Member | None:
        """It goes out until the distances leave enough of a gain. A step back towards φ stays inside."""
        space = self.space
        network = self.network
        needed = flow @ self._needs
        for _ in range(_OUTWARD_STEPS):
            budget.spend(self._work_of_distances)
            inside = self._within_distances(deviation)
            gained = flow @ inside[network.columns]
            if not 0 < gained < needed:
                break
            deviation = deviation * (1.0003 * (needed / gained) ** 2)
        if not 0 < needed <= gained:
            return None
        budget.spend(self._work_of_check)
        means = space.all_means + inside * (needed / gained)
        if not ((means >= space.model.low) & (means <= space.model.high))[self._available].all():
            return None
        row = space.model.divergence(space.means, means[network.columns])
        columns = np.flatnonzero(flow)
        found = NewRewards(network, means, columns, int(network.columns[columns[row[columns].argmax()]]))
        return Member(found, row) if np.isfinite(row).all() and self._is_member(found) else None

    def _within_distances(self, deviation: Floats) -> Floats:
        """Lower each reward to what the fixed ones allow, and then raise it to what all others demand."""
        space = self.space
        if space.distances is None:
            return deviation
        pairs = self._available
        means = np.minimum(space.all_means[pairs] + deviation[pairs], self._ceilings)
        means = (means - self._distances).max(axis=1)
        found = np.zeros(len(deviation))
        found[pairs] = means - space.all_means[pairs]
        found[pairs[self._fixed]] = 0
        found[np.abs(found) <= 4 * FLOAT64 * np.abs(space.all_means)] = 0
        return found

    @cached_property
    def _distances(self) -> Floats:
        assert self.space.distances is not None
        return self.space.distances[np.ix_(self._available, self._available)]

    @cached_property
    def _ceilings(self) -> Floats:
        space = self.space
        ceilings = (space.all_means[self._available[self._fixed]] + self._distances[:, self._fixed]).min(axis=1)
        return np.minimum(ceilings, space.model.high)

    def _is_member(self, found: NewRewards) -> bool:
        if not self._is_only_distances:
            return not policy_flaw(self.network, found.witness(found.lifted))
        means = found.means[self._available]
        slack = 16 * FLOAT64 * np.abs(means)
        return bool(((means - self._distances).max(axis=1) <= means + slack + slack.max()).all())
