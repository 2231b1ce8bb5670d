"""The agent's view of a structure: which entries are known, which pairs are alike, and which parameters to fit."""

from dataclasses import dataclass, field, replace

import numpy as np

from del_opt._support.arrays import Bools
from del_opt.agent.estimation.borrowing import Borrowing
from del_opt.agent.estimation.known_entries import KnownEntries, where_available, with_known_parts
from del_opt.agent.estimation.pooling import Neighbours
from del_opt.agent.estimation.samples import Model, Samples, estimate_model, log_likelihoods
from del_opt.agent.knowledge.entries import known_entries, successor_sets
from del_opt.agent.knowledge.fitting import Fitter
from del_opt.agent.knowledge.sharing import Sharing
from del_opt.agent.knowledge.tables import TablePooling
from del_opt.constants.routes import route_for
from del_opt.constants.routes.base import Route
from del_opt.episodic import Episodic, posed
from del_opt.episodic.factored_structure import factoring_of, is_factored
from del_opt.episodic.known_problem import KnownProblem
from del_opt.episodic.loop_structure import LoopStructure
from del_opt.episodic.problem import base_of
from del_opt.episodic.reduction import Posed, problem_behind
from del_opt.errors import InputError, SolverError, StructureError
from del_opt.model.mdp import MDP, require_mdp
from del_opt.model.rewards import RewardModel
from del_opt.structures.base import Distances, Intersection, Structure, require_applies, scope_of
from del_opt.structures.in_parameters import WithParameters, is_curved
from del_opt.structures.known import Unstructured
from del_opt.structures.known_part import known_part, stand_in, unknown_entries
from del_opt.structures.lipschitz import Lipschitz
from del_opt.structures.parametric import Parametric
from del_opt.structures.subclasses import in_full


@dataclass(frozen=True, eq=False)
class Knowledge:
    """A structure, the method that reads it, and what it calls known of the true MDP.

    The true MDP gets no further than `on`: `known` has placeholders for all that is to be learnt.
    """

    structure: Structure = field(default_factory=Unstructured)
    method: str = "exact"
    known: MDP | None = None

    @classmethod
    def of(cls, structure: Structure, method: str, problem: MDP | Episodic | None) -> "Knowledge":
        """What `structure` tells of `problem`. A result's structure brings its episodic problem with it."""
        if isinstance(structure, Posed):
            problem = problem if isinstance(problem, Episodic) else structure.problem
            structure = structure.stated
        if isinstance(problem, Episodic):
            posed(problem, structure)  # refuses what does not go together
            loop, on_loop = posed(KnownProblem(problem, structure), structure)
            return cls(on_loop, method, loop)
        structure = in_full(structure)
        if problem is None:
            return cls(structure, method)
        require_mdp(problem)
        unknown = unknown_entries(structure, problem.available, problem)
        return cls(structure, method, known_part(problem, structure, unknown))

    def on(self, problem: MDP | Episodic) -> "Knowledge":
        """What a learner knows of the problem that it is to play. Known parts that it was given stand."""
        if self.known is not None and not isinstance(problem, Episodic):
            return self
        told = Knowledge.of(self.structure, self.method, problem)
        if self.known is not None and not self._agrees_with(told, base_of(problem)):
            raise InputError("the oracle's `known` MDP is not that of the problem; pass known=Episodic(...)")
        return told

    def _agrees_with(self, told: "Knowledge", base: MDP) -> bool:
        if isinstance(self.structure, Posed):
            return self.structure.problem == told.problem
        return self.known == Knowledge.of(self.structure, self.method, base).known

    @property
    def name(self) -> str:
        return self.structure.name

    @property
    def problem(self) -> Episodic | None:
        """The episodic problem whose loop the structure describes, if there is one."""
        return problem_behind(self.structure)

    def require_size(self, n_states: int, n_actions: int) -> None:
        """Refuse a structure that places another number of states or actions."""
        self.structure.distances(n_states, n_actions)

    def require_fits(self, available: Bools, reward_model: RewardModel) -> None:
        """Refuse a structure that cannot describe this agent's MDP."""
        require_applies(self.structure, self.method, reward_model)
        if self.known is None and not all(self.structure.freedom):
            raise InputError(
                f"{self.structure.name} says that part of the MDP is known: pass Oracle(..., known=mdp), "
                "of which only that part is read"
            )
        if self.known is not None and not _covers(self.known.available, available):
            raise StructureError("the oracle's `known` MDP does not have the agent's states and available actions")

    @property
    def has_parameters(self) -> bool:
        """Whether some part is a `Parametric`, whose constraints can be written only around one of its members."""
        return any(isinstance(part, Parametric) for part in self.structure.as_parts())

    @property
    def usable(self) -> Structure:
        """The structure without a `Parametric` that is not affine, which the agent cannot fit."""
        if not is_curved(self.structure):
            return self.structure
        return Intersection((Unstructured(), *(part for part in self.structure.as_parts() if not is_curved(part))))

    @property
    def is_pair_by_pair(self) -> bool:
        """Whether each constraint on the rates concerns one pair, once tied pairs share samples and θ is fitted."""
        return not self._linking_parts and self.method != "pinsker"

    @property
    def has_only_distances(self) -> bool:
        """Whether the distances between pairs say all that the method reads of what links them."""
        return self.method == "envelope" or all(isinstance(part, Lipschitz) for part in self._linking_parts)

    @property
    def has_only_tables(self) -> bool:
        """Whether factored dynamics are all that links the pairs."""
        return self._learns_tables and len(self._linking_parts) == 1

    @property
    def _learns_tables(self) -> bool:
        """Whether the moves are products of unknown rows, and no θ sets them too."""
        parts = self.structure.as_parts()
        has_theta = any(isinstance(part, WithParameters) and part.sets_transitions for part in parts)
        return is_factored(self.structure) and self.structure.freedom.transitions and not has_theta

    @property
    def _linking_parts(self) -> list[Structure]:
        stated = self.structure.base if isinstance(self.structure, LoopStructure) else self.structure
        # Parameters that an episodic problem carries as constraints are not fitted.
        in_parameters = stated is self.structure
        parts = stated.as_parts()
        return [part for part in parts if not (part.splits or (in_parameters and isinstance(part, WithParameters)))]

    def known_entries(self, available: Bools) -> KnownEntries:
        return known_entries(self.structure, available, self.known)

    def sharing(self, available: Bools) -> Sharing | None:
        return Sharing.of(self.structure, available)

    def table_pooling(self, available: Bools) -> TablePooling | None:
        if not self._learns_tables:
            return None
        return TablePooling(factoring_of(self.structure, available), self.known_entries(available), len(available))

    def fitters(self, available: Bools, reward_model: RewardModel) -> list[Fitter]:
        """One for each affine family in the structure, unless all that it determines is known anyway."""
        freedom = self.structure.freedom
        found = []
        for part in self.structure.as_parts():
            if not isinstance(part, WithParameters) or is_curved(part):
                continue
            of_rewards = part.sets_rewards and freedom.rewards
            of_moves = part.sets_transitions and freedom.transitions
            if of_rewards or of_moves:
                like = stand_in(available, reward_model)
                found.append(Fitter(part.members_like(like), like, of_rewards, of_moves))
        return found

    def checked_route(self, available: Bools, reward_model: RewardModel) -> Route:
        """The route of the structure and the method."""
        blank = Model.blank(available, reward_model).to_mdp()
        route = route_for(self.usable, self.method, blank)
        route.require(reward_model)
        self.require_size(*available.shape)
        if route.fits_estimates and not self.has_parameters:
            self.structure.region(blank)  # refuses a structure of another size
        return route

    def support(self, available: Bools) -> Bools | None:
        """The next states that each pair may have, as (S*A, S), if anything is known of them."""
        if self.structure.freedom.support and scope_of(self.structure, available) is None:
            return None
        known = self.known_entries(available)
        is_known = known.known_moves(len(available)).toarray() > 0
        return is_known | successor_sets(known, len(available)).free_entries() | ~available.reshape(-1, 1)

    def neighbours(self, available: Bools, reward_model: RewardModel) -> Neighbours | None:
        """The pairs by the greater of their two distances."""
        distances = self._distances(available, reward_model)
        return None if distances is None else Neighbours.sorted_by(np.maximum(*distances))

    def borrowing(self, available: Bools, reward_model: RewardModel) -> Borrowing | None:
        """None if no two pairs are near enough to lend each other samples, or if `sharing` gives them all."""
        distances = self._distances(available, reward_model) if self._linking_parts else None
        if distances is None or np.count_nonzero(np.minimum(*distances) < 1) == available.size:
            return None
        rewards, moves = distances
        if self.sharing(available) is not None:  # Shared moves would count once for each pair that has them.
            moves = 1 - np.eye(available.size)
        return Borrowing(Neighbours.sorted_by(rewards), Neighbours.sorted_by(moves))

    def _distances(self, available: Bools, reward_model: RewardModel) -> Distances | None:
        """In units in which a sample is as noisy as a fair coin on {0, 1}."""
        distances = self.structure.distances(*available.shape)
        if distances is None:
            return None
        return Distances(distances.rewards * reward_model.unit / reward_model.sample_width, distances.transitions / 2)

    def most_likely_member(self, route: Route, model: Model, samples: Samples, known: KnownEntries) -> Model:
        """The maximum-likelihood fit of Φ."""

        def log_likelihood(member: MDP) -> float:
            return float(log_likelihoods(member, samples).sum())

        counts = samples.counts.ravel().astype(np.float64)
        try:
            rows, means = route.most_likely(model.to_mdp(), counts + 0.5, log_likelihood)
        except SolverError:
            # If no member allows a pseudo-sample, every likelihood is 0. So fit the real samples alone.
            seen = estimate_model(
                samples, None, model.available, model.reward_model, 0.0, self.support(model.available)
            )
            rows, means = route.most_likely(with_known_parts(seen, known).to_mdp(), counts + 1e-3, log_likelihood)

        means = means.reshape(model.rewards.shape).clip(model.reward_model.low, model.reward_model.high)
        rows = where_available(model, np.maximum(rows, 0), model.transitions)
        rows /= rows.sum(axis=1, keepdims=True)
        return replace(model, rewards=where_available(model, means, model.rewards), transitions=rows)


def _covers(known: Bools, available: Bools) -> bool:
    return known.shape == available.shape and not (available & ~known).any()
