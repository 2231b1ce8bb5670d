"""A `Parametric` on the base MDP, as a `Parametric` on the loop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import linalg

from del_opt._support.arrays import Bools, Floats, Ints, entry_rows, read_only
from del_opt._support.cutoff import check_time
from del_opt._support.size_limits import require_within
from del_opt._support.thin_matrices import product_of
from del_opt.episodic.layout import NONE
from del_opt.episodic.loop_structure import LoopStructure
from del_opt.episodic.problem import Episodic
from del_opt.episodic.unrolling import Entries, loop_entries, loop_means, shown_observations, unrolled
from del_opt.errors import InputError
from del_opt.model.mdp import MDP
from del_opt.model.outcomes import Outcomes
from del_opt.structures.base import Intersection, Structure, scope_of
from del_opt.structures.evaluations import Evaluation, Evaluator, keys_in_either
from del_opt.structures.family import Family, Limits
from del_opt.structures.known import Unstructured
from del_opt.structures.membership import membership_tol, reward_units
from del_opt.structures.parametric import Parametric, _Probed
from del_opt.structures.probing import Prober
from del_opt.structures.scope import Scope
from del_opt.structures.subclasses import in_full


def is_in_parameters(structure: Structure, mdp: MDP) -> bool:
    """Whether it is one `Parametric`, with at most some entries known besides."""
    others = _others(structure)
    is_plain = all(part.splits and part.classes(*mdp.available.shape) is None for part in others)
    return is_plain and len(others) == len(structure.as_parts()) - 1


def _others(structure: Structure) -> list[Structure]:
    return [part for part in structure.as_parts() if not isinstance(part, Parametric)]


@dataclass(frozen=True, eq=False)
class _LoopFamily(Family):
    hidden: Limits
    """The limits that keep the base MDPs valid also in the entries that the loop does not show."""

    def moved(self, step: Floats) -> Family:
        hidden = self.hidden._replace(offsets=self.hidden.offsets + self.hidden.matrix @ step)
        return replace(super().moved(step), hidden=hidden)  # type: ignore[call-arg]

    def along(self, basis: Floats) -> Family:
        hidden = self.hidden._replace(matrix=product_of(self.hidden.matrix, basis))
        return replace(super().along(basis), hidden=hidden)  # type: ignore[call-arg]

    def bounds(self) -> Limits:
        return Limits.joined(super().bounds(), self.hidden)


class _Base(NamedTuple):
    """The laws of a base MDP, which need not sum to 1."""

    laws: Outcomes
    observations: np.ndarray | None
    means: Floats
    precision: float


class LoopedParametric(Parametric, built_in=True):
    """With separate stages each has its own θ, and `theta` lists them stage by stage.

    Attributes:
        problem: the `Episodic` whose loop this is a structure for.
        stated: the user's structure, on the base MDP.
        of_base: the `Parametric` in it.
        n_copies: how many θ there are in `theta`.
    """

    problem: Episodic
    stated: Structure
    of_base: Parametric
    _known: LoopStructure

    def __init__(self, problem: Episodic, stated: Structure) -> None:
        base = in_full(stated)
        of_base = next(part for part in base.as_parts() if isinstance(part, Parametric))
        n_copies = 1 if problem.stationary else problem.layout.n_layers
        known = LoopStructure(problem, Intersection((Unstructured(), *_others(base))))
        self.__dict__.update(
            build=partial(_loop_at, problem, of_base, n_copies),
            theta=read_only(np.tile(of_base.theta, n_copies)),
            bounds=read_only(np.tile(of_base.bounds, (n_copies, 1))),
            affine=of_base.affine,
            problem=problem,
            stated=stated,
            of_base=of_base,
            n_copies=n_copies,
            freedom=known.freedom,
            _known=known,
        )

    @property
    def name(self) -> str:
        return self.stated.name

    def scope(self, n_states: int, n_actions: int) -> Scope | None:
        """None for joint rewards, where θ also moves the outcomes that restart. `held` then says what is known."""
        return None if self.problem.mdp.reward_model.is_joint else self._known.scope(n_states, n_actions)

    def on_base(self, slopes: Floats) -> Floats:
        """Slopes in `theta`, as slopes in the user's θ, which moves at all stages at once."""
        return np.reshape(slopes, (self.n_copies, -1)).sum(axis=0)

    def check(self, mdp: MDP) -> None:
        in_full(self.stated).check(self.problem.mdp)
        super().check(mdp)

    def confirm(self, mdp: MDP, theta: Floats) -> None:
        for each in np.unique(np.reshape(theta, (self.n_copies, -1)), axis=0):
            self.of_base.confirm(self.problem.mdp, each)

    def survey(self, mdp: MDP, thetas: list[Floats]) -> None:
        """Each of these θ of the loop is tested at one stage, and the stages take turns."""
        by_stage = [np.reshape(theta, (self.n_copies, -1)) for theta in thetas]
        self.of_base.survey(self.problem.mdp, [each[at % self.n_copies] for at, each in enumerate(by_stage)])

    def prober(self, mdp: MDP) -> Prober:
        theta = np.tile(self._base_family.theta, self.n_copies) if self.affine else self.theta
        return Prober(_LoopEvaluator(self, mdp), theta, *self.bounds.T)

    def _probed(self, mdp: MDP) -> _Probed:
        if "_last" not in self.__dict__:
            self.__dict__["_last"] = self._lifted(self.prober(self.problem.loop))
        return self.__dict__["_last"]

    @cached_property
    def _base_family(self) -> Family:
        family = self.of_base.family(self.problem.mdp)
        assert family is not None
        return family

    def _lifted(self, prober: Prober) -> _Probed:
        """The loop's family from that of the base MDP, with no further call of `build`."""
        evaluator = prober.evaluator
        assert isinstance(evaluator, _LoopEvaluator)
        base = self._base_family
        mdp = self.problem.mdp
        families = [base.keeping(mdp, *self.held(copy, base.laws))[0] for copy in range(self.n_copies)]
        directions = linalg.block_diag(*(family.directions for family in families))

        def evaluation(chances: Sequence[Floats], means: Sequence[Floats]) -> Evaluation:
            check_time()
            return evaluator.unrolled(
                [
                    _Base(base.laws._replace(probabilities=own), base.observations, paid, base.precision)
                    for own, paid in zip(chances, means, strict=True)
                ]
            )

        chances = [base.laws.probabilities] * self.n_copies
        means = [base.means] * self.n_copies
        centre = evaluation(chances, means)
        keys = evaluation([(each.laws.probabilities != 0) | each.slopes.any(axis=1) for each in families], means).keys
        remedy = "With separate stages each has its own θ; stationary=True has no such cost."
        require_within("dense_entries", len(keys) * directions.shape[1], remedy)

        # The loop is affine in the base MDPs, so its slope is the image of theirs, less the image of 0.
        nothing = [np.zeros_like(each) for each in chances]
        unpaid = [np.zeros_like(each) for each in means]
        offset = evaluation(nothing, unpaid)
        slopes = []
        mean_slopes = []
        for copy, family in enumerate(families):
            for of_chances, of_means in zip(family.slopes.T, family.mean_slopes.T, strict=True):
                image = evaluation(_with(nothing, copy, of_chances), _with(unpaid, copy, of_means))
                slopes.append(image.chances_at(keys) - offset.chances_at(keys))
                mean_slopes.append(image.means - offset.means)

        laws, observations = evaluator.laws(keys, centre.chances_at(keys))
        hidden = [self._hidden_limits(copy, family) for copy, family in enumerate(families)]
        lifted = _LoopFamily(
            prober.theta,
            directions,
            prober.low,
            prober.high,
            laws,
            observations,
            centre.means,
            np.reshape(slopes, (len(slopes), len(keys))).T,
            np.reshape(mean_slopes, (len(slopes), len(centre.means))).T,
            base.precision,
            Limits(
                np.concatenate([each.offsets for each in hidden]), linalg.block_diag(*(each.matrix for each in hidden))
            ),
        )
        return _Probed(prober, lifted, keys)

    def _pairs_of(self, copy: int) -> Ints:
        """The pairs of the loop that show this base MDP."""
        layout = self.problem.layout
        is_live = layout.base_pairs != NONE
        return np.flatnonzero(is_live if self.n_copies == 1 else is_live & (layout.pair_layers == copy))

    def held(self, copy: int, laws: Outcomes) -> tuple[Bools, Bools]:
        """Which of these base outcomes, and which mean rewards, the learner knows whatever θ is."""
        mdp = self.problem.mdp
        layout = self.problem.layout
        owners = entry_rows(laws.indptr)
        outcomes = np.full(len(owners), not self.freedom.transitions)
        rewards = np.full(mdp.available.size, not self.freedom.rewards)
        if not self.freedom.support:
            outcomes |= mdp.kernel[owners, laws.next_states] == 0
        if (scope := scope_of(self._known.base, mdp.available)) is not None:
            outcomes |= ~scope.holds(owners, laws.next_states)
            rewards |= ~scope.rewards

        pairs = self._pairs_of(copy)
        moving = pairs[layout.shows_row[pairs]]
        for layer in np.unique(layout.pair_next_layers[moving]):
            check_time()
            leads_there = np.isin(owners, layout.base_pairs[moving[layout.pair_next_layers[moving] == layer]])
            outcomes |= leads_there & ~layout.reached[layer, laws.next_states]
        return outcomes, rewards

    def _hidden_limits(self, copy: int, family: Family) -> Limits:
        layout = self.problem.layout
        model = self.problem.mdp.reward_model
        pairs = self._pairs_of(copy)
        outcomes = ~np.isin(family.owners, layout.base_pairs[pairs[layout.shows_row[pairs]]])
        parts = [Limits(family.laws.probabilities[outcomes], family.slopes[outcomes])]
        if not model.is_joint:
            unpaid = np.setdiff1d(np.arange(len(family.means)), layout.base_pairs[pairs])
            parts.append(Limits(family.means[unpaid] - model.low, family.mean_slopes[unpaid]))
            parts.append(Limits(model.high - family.means[unpaid], -family.mean_slopes[unpaid]))
        return Limits.joined(*parts)


class _LoopEvaluator(Evaluator):
    def __init__(self, structure: LoopedParametric, mdp: MDP) -> None:
        super().__init__(structure.build, mdp)
        self.structure = structure
        self.base = Evaluator(structure.of_base.build, structure.problem.mdp)

    def at(self, theta: Floats) -> Evaluation:
        distinct, copies = np.unique(np.reshape(theta, (self.structure.n_copies, -1)), axis=0, return_inverse=True)
        evaluations = [self.base.at(each) for each in distinct]
        return self.unrolled([self._checked(copy, evaluations[number]) for copy, number in enumerate(copies.ravel())])

    def _checked(self, copy: int, evaluation: Evaluation) -> _Base:
        """Refuse a base MDP that is invalid or that changes what is known, since its loop might not show that."""
        check_time()
        mdp = self.base.mdp
        model = mdp.reward_model
        tol = membership_tol(mdp)
        truth = self.base.of_mdp(mdp)
        keys = keys_in_either(evaluation.keys, truth.keys)
        laws, observations = self.base.laws(keys, evaluation.chances_at(keys))
        units = reward_units(mdp, truth.means)
        available = mdp.available.ravel()

        sums = np.bincount(self.base.owners(keys), laws.probabilities, len(available))
        beyond = np.maximum(model.low - evaluation.means, evaluation.means - model.high) / units
        if max(-laws.probabilities.min(), np.abs(sums - 1)[available].max(), beyond[available].max()) > tol:
            raise InputError("it gives no MDP")
        outcomes, rewards = self.structure.held(copy, laws)
        of_outcomes = np.abs(laws.probabilities - truth.chances_at(keys))[outcomes]
        of_rewards = (np.abs(evaluation.means - truth.means) / units)[rewards]
        if max(of_outcomes.max(initial=0), of_rewards.max(initial=0)) > tol:
            raise InputError("it changes what the learner knows, such as the states that can be reached")
        return _Base(laws, observations, evaluation.means, evaluation.precision)

    def unrolled(self, bases: Sequence[_Base]) -> Evaluation:
        layout = self.structure.problem.layout
        model = self.mdp.reward_model
        n_pairs = layout.base_available.size
        owners = np.concatenate([copy * n_pairs + entry_rows(each.laws.indptr) for copy, each in enumerate(bases)])
        next_states = np.concatenate([each.laws.next_states for each in bases])
        chances = np.concatenate([each.laws.probabilities for each in bases])
        paid = np.concatenate([each.laws.rewards for each in bases])
        entries = loop_entries(layout, owners, next_states, len(bases), model.is_joint)
        kept = np.flatnonzero(entries.next_states != NONE)
        kept = kept[np.argsort(entries.pairs[kept], kind="stable")]
        pairs, next_states, weights, sources = Entries._make(column[kept] for column in entries)

        means = loop_means(layout, np.array([each.means for each in bases]))
        is_known = sources == NONE
        laws = Outcomes(
            np.searchsorted(pairs, np.arange(len(means) + 1)),
            next_states,
            weights * np.where(is_known, 1.0, chances[sources]),
            np.where(is_known, means[pairs], paid[sources]) if model.is_joint else paid,
        )
        seen = [each.observations for each in bases if each.observations is not None]
        observations = shown_observations(self.structure.problem.mdp, seen, sources)
        if not laws.probabilities.any():  # A slope may be 0 everywhere.
            return Evaluation(np.zeros(1, dtype=np.int64), np.zeros(1), means, 0.0)
        return self.of_laws(laws, means, max(each.precision for each in bases), observations)


def _with(items: list[Floats], place: int, item: Floats) -> list[Floats]:
    return [*items[:place], item, *items[place + 1 :]]


def _loop_at(problem: Episodic, of_base: Parametric, n_copies: int, theta: Floats) -> MDP:
    built = [of_base.build(each) for each in np.reshape(theta, (n_copies, -1))]
    mdp = problem.mdp
    return unrolled(
        problem.layout,
        [each if isinstance(each, MDP) else mdp.replace(transitions=each[0], rewards=each[1]) for each in built],
    )
