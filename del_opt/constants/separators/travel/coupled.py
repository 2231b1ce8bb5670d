"""The tight constant of a convex structure that couples pairs, or of a union of them.

Once a potential and a policy are fixed, the nearest confusing MDP is the solution of a cone programme. Those of the
larger structure that splits supply the potentials and the policies, and its upper end holds here too.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints
from del_opt.constants.separators.travel.budget import Budget, lp_work
from del_opt.constants.separators.travel.ends import Ends, Lower
from del_opt.constants.separators.travel.flows import FlowProgrammes
from del_opt.constants.separators.travel.loops import Loops, needs_under, rows_of, witness_of
from del_opt.constants.vetting import policy_flaw
from del_opt.divergences.witness import Witness
from del_opt.formulations.cones.alternatives import Alternatives
from del_opt.formulations.cones.nearest import Lift, NearestProgramme
from del_opt.solvers import conic
from del_opt.structures.region import AT_MOST, Region, coordinates, reward_coordinates, row_coordinates

_MARGINS = (1e-6, 1e-4, 1e-2)  # of each lift: tried in turn, until the cone solver's answer is confusing beyond doubt
_MOST_ROUNDS = 30


class CoupledCuts:
    """Cutting planes for the lower end."""

    def __init__(self, flows: FlowProgrammes, ends: Ends, budget: Budget) -> None:
        self.flows = flows
        self.network = network = flows.network
        self.ends = ends
        self.budget = budget
        question = network.question
        self.space = Alternatives(
            question.mdp, question.structure, network.flow.kept.ravel(), shut=network.homes.dropped
        )
        self.cuts: list[Witness] = []
        self._active: dict[Loops, list[np.ndarray]] = {}
        """For each seed, the lazy constraints that it has called for."""

    def run(self, seeds: list[Loops], known: list[Witness]) -> None:
        """`seeds` are confusing MDPs of the larger structure, one each, and `known` are some of this one."""
        network = self.network
        self.cuts += known
        # A seed that lies in Φ is its own nearest MDP, at any rates.
        outside = []
        for seed in seeds:
            if self.budget.is_spent:
                break
            witness = witness_of(network, seed)
            self.budget.spend(self._check_work)
            if policy_flaw(network, witness):
                outside.append(seed)
            else:
                self.cuts.append(witness)

        vertex = self._solve()
        prices = self.flows.prices
        base = self.flows.base * 1e-3 / (prices @ self.flows.base)
        query = self.ends.upper.rates + base * self.ends.upper.value
        values = [self.ends.lower.value]
        while outside and len(values) <= _MOST_ROUNDS and not (self.ends.closed or self.budget.is_spent):
            size = (prices @ vertex) or (prices @ query)
            query = 0.7 * vertex + 0.3 * query * size / (prices @ query)
            outside = self._round(outside, query)
            vertex = self._solve()
            values.append(self.ends.lower.value)
            if len(values) > 3 and values[-1] <= values[-4] * (1 + 10 * self.ends.tol):
                return

    @property
    def _check_work(self) -> float:
        return 2e3 + 0.02 * self.space.rows.size * len(self.space.rows)

    def _solve(self) -> Floats:
        self.budget.spend(lp_work(self.network, len(self.cuts)) + 100 * len(self.cuts))
        return offer_witnesses(self.flows, self.ends, self.cuts)

    def _round(self, seeds: list[Loops], query: Floats) -> list[Loops]:
        """Solve for the seeds that may bite at `query`, the likeliest first. It returns those that may bite later."""
        network = self.network
        weights = np.full(len(self.space.means), 1e-6 * query.min())  # The dropped pairs move for next to nothing.
        weights[network.columns] = query
        at_least = rows_of(network, seeds) @ query
        barren = set()
        for number in np.argsort(at_least, kind="stable")[: np.count_nonzero(at_least < 1)].tolist():
            if self.budget.is_spent:
                break
            found = [
                each
                for branch in self._branches(seeds[number])
                for each in self._nearest(seeds[number], branch, weights)
            ]
            self.cuts += [
                each for each in found if each.information(network.question.mdp, network.columns) @ query < 1.1
            ]
            if not found:
                barren.add(number)
        return [seed for number, seed in enumerate(seeds) if number not in barren]

    def _branches(self, seed: Loops) -> list[Region]:
        """The convex parts of Φ at the anchor. Where states are apart, each other one takes its nearest part."""
        network = self.network
        space = self.space
        anchor = int(network.columns[seed.anchors[0]])
        others = []
        if not space.structure.couples_states:
            moved = coordinates(*witness_of(network, seed).arrays(space.mdp)) - space.origin
            for pair in np.setdiff1d(network.columns[seed.lifted], anchor).tolist():
                parts = space.branches(pair)
                others += sorted(parts, key=lambda part: part.violation(moved, space.units))[:1]
        return [Region.intersection([branch, *others]) for branch in space.branches(anchor)]

    def _nearest(self, seed: Loops, branch: Region, weights: Floats) -> Iterator[Witness]:
        """The nearest MDP of one part in which the seed's policy passes its targets, if one is found."""
        network = self.network
        space = self.space
        anchor = seed.anchors[0]
        policy = seed.route(network)
        others = policy[(policy >= 0) & (policy != anchor)]
        bias = network.bias_under(seed.potential, network.region[network.source[anchor]])
        needs = needs_under(network, seed.potential)
        if not needs[anchor] > 0:
            return
        active = self._active.setdefault(seed, [np.zeros(family.count, dtype=bool) for family in space.families])
        for margin in _MARGINS:
            # Half of the margin is given back by a step towards φ, which moves inside the constraints.
            lifts = needs + 2 * margin * np.maximum(needs, 0)
            regions = [space.base, branch, _route_rows(space, bias, network.columns[others], lifts[others])]
            deviation = self._deviation(
                regions, Lift(int(network.columns[anchor]), bias, lifts[anchor]), weights, active
            )
            if deviation is None:
                return
            arrays = space.arrays(deviation * (1 - margin))
            witness = Witness.between(int(network.columns[anchor]), (space.rows, space.means), *arrays)
            witness = replace(witness, policy=network.actions_of(policy))
            self.budget.spend(self._check_work)
            if not policy_flaw(network, witness):
                yield witness
                return

    def _deviation(self, regions: list[Region], lift: Lift, weights: Floats, active: list[np.ndarray]) -> Floats | None:
        """Solve until no lazy constraint is broken."""
        space = self.space
        while not self.budget.is_spent:
            part = space.slice([*regions, *space.lazy_regions(active)], lift.pair)
            if part.contradicted or not len(part.places):
                return None
            programme = NearestProgramme(space, part, lift)
            problem = programme.nearest(weights, 0.0, None)
            self.budget.spend(problem.work)
            deviation = programme.deviation(conic.solve(problem, lambda: self.budget.is_spent))
            if deviation is None or not space.activate(deviation, active):
                return deviation
        return None


def offer_witnesses(flows: FlowProgrammes, ends: Ends, witnesses: list[Witness]) -> Floats:
    """Offer the lower end that they prove, and return the flow LP's solution."""
    weights = flows.network.information(witnesses)
    vertex, duals = flows.solve(weights)
    ends.offer_lower(Lower(tuple(witnesses), weights, duals))
    return vertex


def _route_rows(space: Alternatives, bias: Floats, pairs: Ints, lifts: Floats) -> Region:
    """On deviations: the u of each of `pairs` rises by at least its lift."""
    mdp = space.mdp
    count = len(pairs)
    steps = bias - (space.rows[pairs] @ bias)[:, None]
    places = np.column_stack([row_coordinates(mdp, pairs).reshape(steps.shape), reward_coordinates(mdp, pairs)])
    entries = np.column_stack([steps, np.ones(count)])
    starts = (mdp.n_states + 1) * np.arange(count + 1)
    matrix = sparse.csr_array((-entries.ravel(), places.ravel(), starts), shape=(count, len(space.origin)))
    return Region.linear(matrix, AT_MOST, -lifts).tidied()
