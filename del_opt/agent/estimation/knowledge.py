"""What a structure tells the agent about its estimates: which pairs are alike, and which parts are known."""

from dataclasses import dataclass, field, replace

import numpy as np

from del_opt._support.arrays import Bools, Floats
from del_opt.agent.estimation.pooling import Neighbours
from del_opt.agent.estimation.samples import Model, Samples, estimate_model, log_likelihoods
from del_opt.constants.routes import route_for
from del_opt.constants.routes.base import Route
from del_opt.errors import InputError, SolverError, StructureError
from del_opt.model.mdp import MDP
from del_opt.model.rewards import RewardModel
from del_opt.structures.base import Structure, require_applies
from del_opt.structures.known import Unstructured
from del_opt.structures.subclasses import in_full


@dataclass(frozen=True, eq=False)
class Knowledge:
    """A structure, the method that reads it, and the MDP that holds the parts which it calls known."""

    structure: Structure = field(default_factory=Unstructured)
    method: str = "exact"
    known: MDP | None = None

    def __post_init__(self) -> None:
        self.__dict__["structure"] = in_full(self.structure)

    def checked_route(self, available: Bools, reward_model: RewardModel) -> Route:
        """The route of the structure and the method. One that cannot describe this agent's MDP is refused."""
        require_applies(self.structure, self.method, reward_model)
        if self.known is None and not all(self.structure.freedom):
            raise InputError(
                f"{self.structure.name} says that part of the MDP is known: pass Oracle(..., known=mdp), "
                "of which only that part is read"
            )
        if self.known is not None and not _covers(self.known.available, available):
            raise StructureError("the oracle's `known` MDP does not have the agent's states and available actions")
        blank = Model.blank(available, reward_model).to_mdp()
        route = route_for(self.structure, self.method, blank)
        route.require(reward_model)
        # These refuse a structure of another size.
        self.structure.distances(*available.shape)
        if route.fits_estimates:
            self.structure.region(blank)
        return route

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
        scale = reward_model.sample_width / reward_model.unit
        return Neighbours.sorted_by(np.maximum(distances.rewards / scale, distances.transitions / 2))

    def with_known_parts(self, model: Model) -> Model:
        freedom = self.structure.freedom
        if self.known is not None and not freedom.rewards:
            model = replace(model, rewards=_where_available(model, self.known.rewards, model.rewards))
        if self.known is not None and not freedom.transitions:
            model = replace(model, transitions=_where_available(model, self.known.dense_kernel(), model.transitions))
        return model

    def most_likely_member(self, route: Route, model: Model, samples: Samples) -> Model:
        """The maximum-likelihood fit of Φ."""

        def log_likelihood(member: MDP) -> float:
            return float(log_likelihoods(member, samples).sum())

        counts = samples.counts.ravel().astype(np.float64)
        try:
            rows, means = route.most_likely(model.to_mdp(), counts + 0.5, log_likelihood)
        except SolverError:
            # A made-up sample may be one that no member allows, which puts them all infinitely far away.
            seen = estimate_model(samples, {}, model.available, model.reward_model, 0.0, self.support())
            rows, means = route.most_likely(self.with_known_parts(seen).to_mdp(), counts + 1e-3, log_likelihood)

        means = means.reshape(model.rewards.shape).clip(model.reward_model.low, model.reward_model.high)
        rows = _where_available(model, np.maximum(rows, 0), model.transitions)
        rows /= rows.sum(axis=1, keepdims=True)
        return replace(model, rewards=_where_available(model, means, model.rewards), transitions=rows)


def _covers(known: Bools, available: Bools) -> bool:
    return known.shape == available.shape and not (available & ~known).any()


def _where_available(model: Model, new: Floats, old: Floats) -> Floats:
    return np.where(model.available.reshape(len(old), -1), new, old)
