"""What a structure tells the agent about its estimates: which pairs are alike, and which parts are known."""

from dataclasses import dataclass, field, replace

import numpy as np

from del_opt._support.arrays import Bools, Floats
from del_opt.agent.estimation.pooling import Neighbours
from del_opt.agent.estimation.samples import Model, Samples, estimate_model
from del_opt.errors import InputError, SolverError, StructureError
from del_opt.formulations.relaxations import require_bounded
from del_opt.model.mdp import MDP
from del_opt.model.rewards import Gaussian, RewardModel
from del_opt.structures.base import Structure, require_applies
from del_opt.structures.known import Unstructured
from del_opt.structures.subclasses import in_full

_LEAST_CHANCE = 1e-300  # in place of 0 under a logarithm


@dataclass(frozen=True, eq=False)
class Knowledge:
    """A structure, the method that reads it, and the MDP that holds the parts which it calls known."""

    structure: Structure = field(default_factory=Unstructured)
    method: str = "exact"
    known: MDP | None = None

    def __post_init__(self) -> None:
        self.__dict__["structure"] = in_full(self.structure)

    @property
    def needs_member(self) -> bool:
        """Whether the oracle's rows only make sense for an estimate in Φ."""
        return self.method == "exact" and not self.structure.splits

    def check(self, available: Bools, reward_model: RewardModel) -> None:
        """Refuse a structure that cannot describe this agent's MDP."""
        require_applies(self.structure, self.method, reward_model)
        if self.method == "pinsker":
            require_bounded(reward_model)
        if self.known is None and not all(self.structure.freedom):
            raise InputError(
                f"{self.structure.name} says that part of the MDP is known: pass Oracle(..., known=mdp), "
                "of which only that part is read"
            )
        if self.known is not None and (
            self.known.available.shape != available.shape or (available > self.known.available).any()
        ):
            raise StructureError("the oracle's `known` MDP does not have the agent's states and available actions")
        self.structure.distances(*available.shape)
        if self.needs_member:
            blank = Model.blank(available, reward_model).to_mdp()
            self.structure.members(blank)
            self.structure.region(blank)

    def support(self) -> Bools | None:
        """The next states of each pair, as (S*A, S), if they are known."""
        if self.structure.freedom.support or self.known is None:
            return None
        return (self.known.dense_kernel() > 0) | ~self.known.available.reshape(-1, 1)

    def neighbours(self, available: Bools, reward_model: RewardModel) -> Neighbours | None:
        """The pairs by distance, in units in which a sample is as noisy as a fair coin on {0, 1}."""
        distances = self.structure.distances(*available.shape)
        if distances is None:
            return None
        scale = 2 * reward_model.sigma if isinstance(reward_model, Gaussian) else 1.0
        return Neighbours.sorted_by(np.maximum(distances.rewards / scale, distances.transitions / 2))

    def with_known_parts(self, model: Model) -> Model:
        freedom = self.structure.freedom
        if self.known is not None and not freedom.rewards:
            model = replace(model, rewards=_where_available(model, self.known.rewards, model.rewards))
        if self.known is not None and not freedom.transitions:
            model = replace(model, transitions=_where_available(model, self.known.dense_kernel(), model.transitions))
        return model

    def nearest_member(self, model: Model, samples: Samples) -> Model:
        """The most likely member of Φ."""
        from del_opt.constants.search.projection import nearest_member

        estimate = model.to_mdp()
        if (members := self.structure.members(estimate)) is not None:
            best = max(members, key=lambda member: log_likelihoods(member, samples).sum())
            rows = best.dense_kernel()
            means = best.rewards
        else:
            counts = samples.counts.ravel().astype(np.float64)
            try:
                rows, means = nearest_member(estimate, self.structure, counts + 0.5)
            except SolverError:
                # A made-up sample may be one that no member allows, which puts them all infinitely far away.
                seen = estimate_model(samples, {}, model.available, model.reward_model, 0.0, self.support())
                rows, means = nearest_member(self.with_known_parts(seen).to_mdp(), self.structure, counts + 1e-3)
        means = means.reshape(model.rewards.shape).clip(model.reward_model.low, model.reward_model.high)
        rows = _where_available(model, np.maximum(rows, 0), model.transitions)
        rows /= rows.sum(axis=1, keepdims=True)
        return replace(model, rewards=_where_available(model, means, model.rewards), transitions=rows)


def _where_available(model: Model, new: Floats, old: Floats) -> Floats:
    return np.where(model.available.reshape(len(old), -1), new, old)


def log_likelihoods(member: MDP, samples: Samples) -> Floats:
    """The log-likelihood of each pair's samples, up to terms that are the same for every MDP."""
    model = member.reward_model
    counts, sums, moves = samples
    if isinstance(model, Gaussian):
        of_rewards = member.rewards * (sums - counts * member.rewards / 2) / model.sigma**2
    else:
        wins = (sums - counts * model.low) / model.unit
        chance = (member.rewards - model.low) / model.unit
        of_rewards = wins * _log(chance) + (counts - wins) * _log(1 - chance)
    return of_rewards.ravel() + (moves * _log(member.dense_kernel())).sum(axis=1)


def _log(chances: Floats) -> Floats:
    return np.log(np.maximum(chances, _LEAST_CHANCE))
