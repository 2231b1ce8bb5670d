"""The planes that bound the single lifts of a structure that is affine in θ (Results 19 and 20)."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from del_opt._support.arrays import Floats, Ints
from del_opt.constants.proofs.lifts import Lifts
from del_opt.constants.proofs.multipliers import Combinations, ParameterProof, Plane
from del_opt.constants.proofs.planes import ParameterLifts, combined
from del_opt.constants.proofs.shapes import Damaged
from del_opt.constants.provers.steps import PlaneMaker, coordinates_of, fitted_weights
from del_opt.constants.separators.parameters.lifts import corners, nearest_in
from del_opt.constants.separators.parameters.shared import SharedLifts
from del_opt.divergences.k_inf import k_inf
from del_opt.errors import SolverError
from del_opt.formulations.directions import Directions
from del_opt.formulations.question import Question
from del_opt.structures.in_parameters import family_of

_MANY = 50  # lifts: most are then far from binding, and a rough solve comes first


class _Candidate(NamedTuple):
    """A plane whose normal is a multiple of the slope of this pair's lift."""

    pair: int
    plane: Plane | None


def lifts_in_parameters(lifts: Lifts, question: Question) -> ParameterProof:
    setting = lifts.setting
    dropped = ~setting.plan.recurrent
    family = family_of(setting.structure, setting.mdp)
    directions = Directions.of(setting.mdp, setting.structure, family, setting.plan.optimal, dropped)
    proof = coordinates_of(directions, setting, setting.gaps == 0, dropped)
    if not directions.size:
        return proof
    prover = _Prover(lifts, question, directions, proof)
    with suppress(SolverError):
        prover.run()
    return prover.proof


class _Prover:
    """It offers planes to the checker, and keeps those that settle a pair."""

    def __init__(self, lifts: Lifts, question: Question, directions: Directions, proof: ParameterProof) -> None:
        self.question = question
        self.directions = directions
        self.proof = proof
        self.rates = lifts.rates
        self.needed = lifts.needed
        self.checker = ParameterLifts(lifts.setting, lifts.rates, proof)
        self.maker = PlaneMaker(directions, self.checker.steps, self.checker.terms)
        pairs = lifts.pairs[~(self.checker.in_closed_form(lifts.pairs) >= lifts.needed)]
        self.open = pairs[self.checker.slopes[pairs].any(axis=1)]

    def run(self) -> None:
        if self.checker.has_free_half:
            self._solve_for(self.open, self._beside_a_free_half)
            return
        # The normals that the rates cover are a convex set, so only the corners of their hull need planes.
        if len(self.open):
            self._solve_for(self.open[corners(self._normals(self.open))], self._in_theta_alone)
            self._combine()
        self._solve_for(self.open, self._in_theta_alone)

    def _normals(self, pairs: Ints) -> Floats:
        return self.checker.slopes[pairs] / self.checker.setting.least_gaps[pairs, None]

    def _solve_for(self, pairs: Ints, candidates: Callable[[Ints, float], Iterable[_Candidate]]) -> None:
        tol = 1 - self.needed
        for accuracy in (1e-2, tol / 100, tol / 1e4)[0 if len(pairs) > _MANY else 1 :]:
            pairs = np.intersect1d(pairs, self.open)
            if len(pairs):
                self._offer(candidates(pairs, accuracy))

    def _in_theta_alone(self, pairs: Ints, accuracy: float) -> Iterator[_Candidate]:
        normals = self._normals(pairs)
        polytope = self.directions.polytope
        slacks = self.checker.setting.rounding.of_values[pairs] / self.checker.setting.gaps[pairs] + 1e-13
        can_pass, starts = polytope.beyond(normals, slacks)
        for pair, normal in zip(pairs[~can_pass].tolist(), normals[~can_pass], strict=True):
            yield _Candidate(pair, self.maker.of_limits(normal))
        if can_pass.any():
            objective = self.directions.objective(self.rates)
            points = nearest_in(polytope, objective, normals[can_pass], starts[can_pass], accuracy).steps
            for pair, normal, point in zip(pairs[can_pass].tolist(), normals[can_pass], points, strict=True):
                yield _Candidate(pair, self.maker.tangent(normal, point, accuracy))

    def _beside_a_free_half(self, pairs: Ints, accuracy: float) -> Iterator[_Candidate]:
        """Both halves put a price on the lift. That of the half which does more of it is the more exact."""
        shared = SharedLifts(self.question, self.directions, pairs)
        for pair in np.setdiff1d(pairs, shared.pairs).tolist():
            yield _Candidate(pair, self.maker.of_limits(self.checker.slopes[pair]))
        numbers = np.arange(len(shared))
        points = shared.nearest(self.rates, numbers, accuracy).steps
        rises = shared.gaps - (shared.slopes * points).sum(axis=1)
        prices = self.rates[shared.pairs] * shared.own_costs(numbers, rises).multiplier
        for pair, point, price in zip(shared.pairs.tolist(), points, prices.tolist(), strict=True):
            tangent = partial(self.maker.tangent, self.checker.slopes[pair], point, accuracy)
            if 0 < price < np.inf:
                yield _Candidate(pair, tangent(price))
            yield _Candidate(pair, tangent())

    def _offer(self, candidates: Iterable[_Candidate]) -> None:
        made = [(pair, plane) for pair, plane in candidates if plane is not None]
        pairs = np.array([pair for pair, _ in made], dtype=np.int64)
        planes = tuple(plane for _, plane in made)
        lengths = np.array([np.abs(plane.normal).max() for plane in planes])
        weights = np.abs(self.checker.slopes[pairs]).max(axis=1) / lengths
        sums = Combinations(np.ones(len(pairs), np.int64), np.arange(len(pairs)), weights)
        rises = self._rises(pairs, 1 / weights) if self.checker.has_free_half else np.zeros(0)
        self._keep(self.proof._replace(planes=planes, pairs=pairs, lifts=sums, rises=rises), is_new=True)

    def _rises(self, pairs: Ints, prices: Floats) -> Floats:
        """For each pair, about the least lift of its free half at which that half is as dear as the price."""
        setting = self.checker.setting
        tops = np.minimum(self.checker.ceilings[pairs], 2 * setting.gaps[pairs])
        low = np.full(len(pairs), -40.0)
        high = -low
        for _ in range(40):
            middle = (low + high) / 2
            slopes = k_inf(setting.laws, setting.plan.heights, pairs, tops * special.expit(middle)).multiplier
            is_dear = self.rates[pairs] * slopes >= prices * (1 + 1e-9)
            low = np.where(is_dear, low, middle)
            high = np.where(is_dear, middle, high)
        return tops * special.expit(high)

    def _combine(self) -> None:
        """Write each open pair's normal as a mean of those that are proved, and of 0."""
        proof = self.proof
        if not (proof.planes and len(self.open)):
            return
        steps = self.checker.steps
        shares, constants, _ = combined(steps, self.checker.terms, proof, proof.lifts, self.checker.slopes[proof.pairs])
        reaches = np.maximum(shares * self.needed + constants, 1e-3 * self.checker.setting.gaps[proof.pairs])
        proved = self.checker.slopes[proof.pairs] / reaches[:, None]
        scales = np.maximum(np.abs(proved).max(axis=0), 1e-300)
        system = np.vstack(
            [np.column_stack([proved.T / scales[:, None], np.zeros(steps.size)]), np.ones(len(proved) + 1)]
        )
        normals = self._normals(self.open) / scales * (1 + 1e-9)
        means = [fitted_weights(system, np.append(normal, 1))[:-1] for normal in normals]
        planes = [np.flatnonzero(each) for each in means]
        counts = np.array(list(map(len, planes)))
        used = np.concatenate(planes)
        weights = (
            np.concatenate([each[each > 0] for each in means]) / (1 + 1e-9) * proof.lifts.weights[used] / reaches[used]
        )
        sums = Combinations(counts, used, weights * self.checker.setting.least_gaps[self.open].repeat(counts))
        self._keep(proof._replace(pairs=self.open, lifts=sums), is_new=False)

    def _keep(self, offered: ParameterProof, is_new: bool) -> None:
        """Add to the proof the first sum that settles each pair. If the planes are new, each sum has one of its own."""
        try:
            settling = np.flatnonzero(self.checker.by_planes(offered) >= self.needed)
        except Damaged:
            return
        chosen = np.sort(settling[np.unique(offered.pairs[settling], return_index=True)[1]])
        counts, planes, weights = offered.lifts
        entries = np.isin(np.arange(len(counts)), chosen).repeat(counts)
        proof = self.proof
        planes = len(proof.planes) + np.arange(len(chosen)) if is_new else planes[entries]
        sums = Combinations(
            np.append(proof.lifts.counts, counts[chosen]),
            np.append(proof.lifts.planes, planes),
            np.append(proof.lifts.weights, weights[entries]),
        )
        self.proof = proof._replace(
            planes=proof.planes + tuple(offered.planes[at] for at in chosen.tolist() if is_new),
            pairs=np.append(proof.pairs, offered.pairs[chosen]),
            lifts=sums,
            rises=np.append(proof.rises, offered.rises[chosen]) if len(offered.rises) else proof.rises,
        )
        self.open = np.setdiff1d(self.open, offered.pairs[chosen])
