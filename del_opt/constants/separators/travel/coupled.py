"""The separator of a convex structure that couples pairs, or of a union of them, where the learner must travel.

Once a potential and a policy are fixed, the nearest confusing MDP is the solution of a cone programme. Those of the
larger structure that splits supply the potentials and the policies, and its upper bound holds here too.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints
from del_opt._support.budget import Budget
from del_opt.constants.engine.cuts import Cuts
from del_opt.constants.engine.cutting_planes import VERTEX_SHARE, Separation, Separator
from del_opt.constants.engine.master import MasterLP
from del_opt.constants.separators.travel.policies import LiftedPolicy, cuts_of, needs_under
from del_opt.constants.vetting import policy_flaw
from del_opt.divergences.witness import Witness
from del_opt.formulations.cones.alternatives import Alternatives
from del_opt.formulations.cones.nearest import Lift, NearestProgramme
from del_opt.solvers import conic
from del_opt.structures.region import AT_MOST, Region, coordinates, reward_coordinates, row_coordinates

_MARGINS = (1e-6, 1e-4, 1e-2)  # of each lift: tried in turn, until the cone solver's answer is confusing beyond doubt


class CoupledSeparator(Separator):
    needs_margin = False
    most_rounds = 30
    spared_cuts = np.inf

    def __init__(self, master: MasterLP, seeds: list[LiftedPolicy], budget: Budget) -> None:
        """`seeds` are confusing MDPs of the larger structure, one each."""
        super().__init__(master)
        self.network = network = self.instance.network
        self.seeds = seeds
        self.budget = budget
        question = network.question
        self.space = Alternatives(
            question.mdp, question.structure, network.flow.kept.ravel(), shut=network.homes.dropped
        )
        self._active: dict[LiftedPolicy, list[np.ndarray]] = {}
        """For each seed, the lazy constraints that it has called for."""
        self._check_work = 2e3 + 0.02 * self.space.rows.size * len(self.space.rows)
        flows = self.instance.flows
        upper = master.incumbent
        self._query = upper.rates + 1e-3 * upper.value * flows.base / (flows.prices @ flows.base)
        self._values: list[float] = []
        """The lower bound before each round."""

    def start(self, budget: Budget) -> Iterator[Separation]:
        """A seed that lies in Φ is its own nearest MDP, at any rates."""
        inside = []
        outside = []
        checking = budget.part(0.4)
        for seed in self.seeds:
            if not checking.affords(self._check_work):
                outside.append(seed)
                continue
            witness = self._written_out(seed)
            budget.spend(self._check_work)
            if policy_flaw(self.network, witness):
                outside.append(seed)
            else:
                inside.append(witness)
        self.seeds = outside
        yield Separation(Cuts.of_witnesses(self.instance, inside))

    def query(self, budget: Budget) -> Floats:
        prices = self.instance.prices
        vertex = self.master.rates
        size = (prices @ vertex) or (prices @ self._query)
        self._query = VERTEX_SHARE * vertex + (1 - VERTEX_SHARE) * self._query * size / (prices @ self._query)
        return self._query

    def separate(self, query: Floats, budget: Budget) -> Iterator[Separation]:
        """Solve for the seeds that may bite at `query`, the likeliest first, and forget those that give nothing."""
        self._values.append(self.master.lower.value)
        weights = np.full(len(self.space.means), 1e-6 * query.min())  # The dropped pairs move for next to nothing.
        weights[self.network.columns] = query
        at_least = cuts_of(self.network, self.seeds).rows @ query
        witnesses = []
        barren = set()
        for number in np.argsort(at_least, kind="stable")[: np.count_nonzero(at_least < 1)].tolist():
            if budget.is_spent:
                break
            seed = self.seeds[number]
            found = [each for branch in self._branches(seed) for each in self._nearest(seed, branch, weights)]
            witnesses += found
            if not found:
                barren.add(seed)
        self.seeds = [seed for seed in self.seeds if seed not in barren]
        cuts = Cuts.of_witnesses(self.instance, witnesses)
        yield Separation(cuts.at(np.flatnonzero(cuts.rows @ query < 1.1)))

    def is_done(self) -> bool:
        is_stuck = len(self._values) >= 3 and self.master.lower.value <= self._values[-3] * (1 + 10 * self.master.tol)
        return is_stuck or not self.seeds or not self.budget.affords(2 * self._check_work)

    def _written_out(self, seed: LiftedPolicy) -> Witness:
        return seed.witness(int(self.network.columns[seed.anchors[0]]))

    def _branches(self, seed: LiftedPolicy) -> list[Region]:
        """The convex parts of Φ at the anchor. Where states are apart, each other one takes its nearest part."""
        network = self.network
        space = self.space
        anchor = int(network.columns[seed.anchors[0]])
        others = []
        if not space.structure.couples_states:
            moved = coordinates(*self._written_out(seed).arrays(space.mdp)) - space.origin
            for pair in np.setdiff1d(network.columns[seed.lifted], anchor).tolist():
                parts = space.branches(pair)
                others += sorted(parts, key=lambda part: part.violation(moved, space.units))[:1]
        return [Region.intersection([branch, *others]) for branch in space.branches(anchor)]

    def _nearest(self, seed: LiftedPolicy, branch: Region, weights: Floats) -> Iterator[Witness]:
        """The nearest MDP of one part in which the seed's policy passes its targets, if one is found."""
        network = self.network
        space = self.space
        anchor = seed.anchors[0]
        policy = seed.route()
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
            deviation = programme.deviation(conic.solve(problem, self.budget))
            if deviation is None or not space.activate(deviation, active):
                return deviation
        return None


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
