"""A model that the learner knows up to a few parameters."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from del_opt._support.arrays import Floats, Ints, finite, numeric, read_only
from del_opt.errors import InputError, MethodError, StructureError
from del_opt.model.mdp import MDP
from del_opt.structures.base import Structure
from del_opt.structures.evaluations import Evaluation, Evaluator, keys_in_either
from del_opt.structures.family import Family, mdp_like, worst_misfit
from del_opt.structures.membership import membership_tol, reward_units
from del_opt.structures.probing import Prober, misfits_of, shown
from del_opt.structures.region import Region


class _Probed(NamedTuple):
    prober: Prober
    family: Family
    keys: Ints


@dataclass(frozen=True, eq=False, repr=False)
class Parametric(Structure, built_in=True):
    """Φ = {build(θ)}, over the θ within `bounds` that give an MDP.

    Attributes:
        build: a function from θ, a vector, to (transitions, rewards) as `MDP` takes them, or to an `MDP`. Where the
            rewards are joint, θ may move the probabilities of the outcomes, and not what they pay or show.
        theta: the θ of the MDP. If `build` is affine, that of any member will do.
        bounds: one (low, high) for each parameter, or one for all. None stands for no bound.
        affine: whether every probability and mean reward is affine in θ, which is checked. If not, K is bracketed by
            a search in θ and by the K of no structure.

    >>> import del_opt as do
    >>> def twins(theta):  # The second arm pays 0.4 less than the first, whatever that pays.
    ...     return [[[1.0], [1.0]]], [[theta[0], theta[0] - 0.4]]
    >>> do.regret_constant(do.MDP(*twins([0.9])), Parametric(twins, [0.9])).upper
    0.0
    """

    build: Callable[[Floats], Any]
    theta: Any
    bounds: Any = None
    affine: bool = True

    takes_joint_rewards = True
    sets_rewards = True
    sets_transitions = True
    n_copies = 1
    """How many θ there are in `theta`."""

    def __post_init__(self) -> None:
        if not callable(self.build):
            raise InputError(f"build must be a function of θ, not {type(self.build).__name__}")
        if not isinstance(self.affine, bool | np.bool_):
            raise InputError(f"affine must be True or False, not {self.affine!r}")
        theta = np.atleast_1d(finite(self.theta, "theta"))
        if theta.ndim != 1 or not theta.size:
            raise InputError(f"theta must be a list of one or more numbers, not of the shape {theta.shape}")
        bounds = _bounds_of(self.bounds, len(theta))
        outside = (theta < bounds[:, 0]) | (theta > bounds[:, 1])
        if outside.any():
            at = int(outside.argmax())
            raise InputError(f"theta[{at}] is {theta[at]:g}, which is outside its bounds {tuple(bounds[at].tolist())}")
        self.__dict__.update(theta=read_only(theta), bounds=read_only(bounds))

    def prober(self, mdp: MDP) -> Prober:
        return Prober(Evaluator(self.build, mdp), self.theta, *self.bounds.T)

    def members_like(self, mdp: MDP) -> Family:
        """The family around `theta`. Of `mdp` it takes only the actions, the reward model and the size of rewards."""
        return self._probed(mdp).family

    def family(self, mdp: MDP) -> Family | None:
        """The family around φ, or None if it is not affine."""
        return self._around(mdp) if self.affine else None

    def _around(self, mdp: MDP) -> Family:
        prober, family, keys = self._probed(mdp)
        own = prober.evaluator.of_mdp(mdp)
        chances = own.chances_at(keys)
        step = np.zeros(family.n_directions)
        if worst_misfit(mdp, misfits_of(prober.evaluator, family, keys, step, own)):
            step = family.fitted_step(mdp, chances, own.means)
        worst = worst_misfit(mdp, misfits_of(prober.evaluator, family, keys, step, own))
        if worst:
            raise StructureError(
                f"the MDP is not in {self.name}: the best fit, θ = {shown(family.theta_at(step))}, misses {worst}"
            )
        if family.overstep(step) > membership_tol(mdp):
            theta = shown(family.theta + family.directions @ step)
            raise StructureError(f"the MDP is not in {self.name}: it has θ = {theta}, which is outside `bounds`")
        return _with_own_laws(prober.evaluator, family.moved(step), keys, own)

    def confirm(self, mdp: MDP, theta: Floats) -> None:
        """Raise a `StructureError` unless `build` is affine all the way to this θ."""
        prober, family, keys = self._probed(mdp)
        step = family.step_to(theta)
        prober.require_affine(family, keys, 0.9999 * step)  # At the very edge, rounding may make `build` refuse.

    def survey(self, mdp: MDP, thetas: list[Floats]) -> None:
        """Raise a `StructureError` if, at one of these θ, `build` gives an MDP that its slopes do not."""
        prober, family, keys = self._probed(mdp)
        prober.survey(family, keys, [family.step_to(theta) for theta in thetas])

    def member(self, mdp: MDP, theta: Floats) -> MDP:
        """build(θ), with the labels and the reward model of `mdp`."""
        low, high = self.bounds.T
        if ((theta < low) | (theta > high)).any():
            raise StructureError(f"θ = {shown(theta)} is outside `bounds`")
        prober = self.prober(mdp)
        evaluation = prober.evaluate(theta)
        return mdp_like(mdp, *prober.evaluator.laws(evaluation.keys, evaluation.chances), evaluation.means)

    def distance(self, mdp: MDP, other: MDP, theta: Floats) -> float:
        """How much farther `other` is from build(θ) than rounding puts φ from its own member."""
        prober = self.prober(mdp)
        evaluator = prober.evaluator
        if np.shape(theta) != self.theta.shape or not ((theta >= prober.low) & (theta <= prober.high)).all():
            return np.inf
        family = self.family(mdp)
        try:
            member = prober.evaluate(theta)
            own = prober.centre if family is None else prober.evaluate(family.theta)
        except StructureError:
            return np.inf
        allowed = differences(evaluator, own, evaluator.of_mdp(mdp)).max() + 64 * max(member.precision, mdp.precision)
        return max(differences(evaluator, member, evaluator.of_mdp(other)).max() - allowed, 0.0)

    def _probed(self, mdp: MDP) -> _Probed:
        known = self.__dict__.get("_last")
        if known is None or not _alike(known.prober.mdp, mdp):
            prober = self.prober(mdp)
            known = self.__dict__["_last"] = _Probed(prober, *prober.family())
        return known

    def check(self, mdp: MDP) -> None:
        if self.family(mdp) is None:
            prober = self.prober(mdp)
            worst = worst_misfit(mdp, differences(prober.evaluator, prober.centre, prober.evaluator.of_mdp(mdp)))
            if worst:
                raise StructureError(f"the MDP is not build(theta), as affine=False needs: that misses {worst}")

    def region(self, mdp: MDP) -> Region:
        if not self.affine or mdp.reward_model.is_joint:
            raise MethodError(
                "a Parametric with affine=False or with joint rewards has no cone programme. It combines only with "
                "known rewards, transitions or support."
            )
        try:
            family = self._around(mdp)
        except StructureError:  # A learner's estimate is no member, and the set is the same around any.
            family = self.members_like(mdp)
        return family.region(mdp)

    def violation(self, mdp: MDP, rows: Floats, means: Floats) -> float:
        if not self.affine:  # Only a θ can show that an MDP is a member.
            return np.inf if (rows != mdp.dense_kernel()).any() or (means != mdp.rewards.ravel()).any() else 0.0
        return self.members_like(mdp).violation(mdp, rows, means)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_last"}


def differences(evaluator: Evaluator, first: Evaluation, second: Evaluation) -> Floats:
    """For each pair, how far apart two evaluations are, in probability or in ordinary rewards."""
    keys = keys_in_either(first.keys, second.keys)
    found = np.abs(first.means - second.means) / reward_units(evaluator.mdp, first.means)
    np.maximum.at(found, evaluator.owners(keys), np.abs(first.chances_at(keys) - second.chances_at(keys)))
    return found


def _with_own_laws(evaluator: Evaluator, family: Family, keys: Ints, own: Evaluation) -> Family:
    """The family with φ's very numbers at its centre, so that a divergence from φ is 0 there."""
    all_keys = keys_in_either(keys, own.keys)
    slopes = np.zeros((len(all_keys), family.n_directions))
    slopes[np.searchsorted(all_keys, keys)] = family.slopes
    laws, observations = evaluator.laws(all_keys, own.chances_at(all_keys))
    return replace(family, laws=laws, observations=observations, means=own.means, slopes=slopes)


def _alike(first: MDP, second: MDP) -> bool:
    return (
        first.reward_model == second.reward_model
        and np.array_equal(first.available, second.available)
        and (first.observations is None) == (second.observations is None)
        and first.precision == second.precision
        and 0.1 < first.reward_scale / second.reward_scale < 10
    )


def _bounds_of(bounds: Any, size: int) -> Floats:
    given = np.array((None, None) if bounds is None else bounds, dtype=object)
    if given.shape not in ((2,), (size, 2)):
        raise InputError(f"bounds must be one (low, high) for each of the {size} parameters, or one for all")
    given = np.broadcast_to(given, (size, 2))
    is_open = np.equal(given, np.array(None))
    ends = numeric(np.where(is_open, [-np.inf, np.inf], given).tolist(), "bounds").astype(np.float64)
    if not (ends[:, 0] <= ends[:, 1]).all():
        raise InputError("bounds must be (low, high), with low at most high")
    return ends
