"""The upper bound from a potential that follows the rewards, and the lower bound from a descent among them."""

from bisect import bisect_left
from collections.abc import Iterator

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.budget import Budget
from del_opt._support.cutoff import check_time
from del_opt.constants.engine.cuts import Cuts
from del_opt.constants.engine.cutting_planes import Separation, Separator
from del_opt.constants.engine.master import MasterLP, Upper
from del_opt.constants.separators.rewards.affine_potential import AffineSearch
from del_opt.constants.separators.rewards.descent import RewardDescent, Routes
from del_opt.constants.separators.rewards.members import Member, Members
from del_opt.constants.separators.rewards.metric import Metric
from del_opt.constants.separators.rewards.space import RewardSpace
from del_opt.errors import SolverError

_STEPS_A_BOUND = 15
_MOST_STEPS = 6_000
_MOST_PROJECTIONS = 8
_VERTEX_SHARE = 0.5
_PULL = 0.1  # of the affine search's rates on a query
_FADING = 0.75
_CYCLE = 20  # rounds
_FRESH_STARTS = 40
_KEPT_STARTS = 96
_GRADES = 8  # Flows that agree to one part in so many count as the same.
_PATIENCE = 40  # rounds; or as many as it took to get this far
_PATIENCE_WITH_TIME = 400


class AffinePotentialSeparator(Separator):
    """It moves its own rates, so it has no use for the master's."""

    needs_margin = False

    def __init__(self, master: MasterLP, space: RewardSpace) -> None:
        super().__init__(master)
        self.search = AffineSearch(space, self.instance.flows)
        self.search.resume(self.instance.warm_start)
        self._has_failed = False
        self._n_projections = _MOST_PROJECTIONS
        self._random = np.random.default_rng(0)

    def query(self, budget: Budget) -> Floats:
        return self.search.mean.rates

    def separate(self, query: Floats, budget: Budget) -> Iterator[Separation]:
        search = self.search
        try:
            with np.errstate(all="ignore"):  # A step that overflows fails the next factorisation.
                for _ in range(_STEPS_A_BOUND + search.n_steps // 50):
                    check_time()
                    search.step()
                    budget.spend(search.work_of_step)
                    if budget.is_spent:
                        break
                found = search.bound()
                self._find_rows(budget)
        except SolverError:
            self._has_failed = True
            return
        budget.spend(2 * search.work_of_step)
        if found is not None:
            search.keep(self.instance.warm_start)
            yield Separation(upper=Upper.of(self.instance, *found))

    def is_done(self) -> bool:
        return self._has_failed or self.search.n_steps >= _MOST_STEPS

    def _find_rows(self, budget: Budget) -> None:
        """Project the worst cases of some columns on the structure. The fewer rows that gives, the fewer are tried."""
        search = self.search
        space = search.space
        n_rows = len(space.low)
        for column in _drawn_columns(search, self._random, self._n_projections).tolist():
            if space.can_grow and not budget.is_spent:
                space.projected(search.worst_changes[column], search.point.rates, budget)
        count = self._n_projections * 2 if len(space.low) > n_rows else self._n_projections // 2
        self._n_projections = min(max(count, 1), _MOST_PROJECTIONS)


class RewardSeparator(Separator):
    """Its queries lean on the rates of the affine search, and its fresh starts are that search's worst cases."""

    needs_margin = False

    def __init__(self, master: MasterLP, affine: AffineSearch, *, has_time: bool) -> None:
        super().__init__(master)
        self._patience = _PATIENCE_WITH_TIME if has_time else _PATIENCE
        self.affine = affine
        self.descent = RewardDescent(affine.space)
        self.members = Members(affine.space)
        self._random = np.random.default_rng(0)
        self._routes: list[Routes] = []
        self._changes = np.zeros((0, len(affine.weights)))
        """Those of the routes, the nearest first."""
        self._usual_gap = np.quantile(self.instance.prices, 0.8)
        self._centre: Floats | None = None
        self._values: list[float] = []
        """The lower bound before each round."""

    def query(self, budget: Budget) -> Floats:
        master = self.master
        rates = self.affine.mean.rates
        if self._centre is None or not master.value:
            self._centre = rates
            return rates
        # The master's own rates are approached ever more closely while the bound stands still, and then left again.
        n_idle = len(self._values) - bisect_left(self._values, master.lower.value / (1 + master.tol))
        pull = _PULL * _FADING ** (n_idle % _CYCLE)
        inside = (1 - pull) * self._centre + pull * self._lean * rates
        self._centre = _VERTEX_SHARE * master.rates + (1 - _VERTEX_SHARE) * inside
        return self._centre

    def separate(self, query: Floats, budget: Budget) -> Iterator[Separation]:
        descent = self.descent
        self._values.append(self.master.lower.value)
        space = self.affine.space
        metric = Metric(space, query)
        kept = [routes._replace(multipliers=space.padded(routes.multipliers)) for routes in self._routes]
        with np.errstate(all="ignore"):  # A flow that cannot gain has no nearest change.
            routes = Routes.joined([*kept, descent.starts(self._fresh_changes(metric))])
            for _ in range(2):
                routes = descent.improved(routes, np.nan_to_num(descent.nearest(routes, metric)))
                check_time()
            changes = descent.nearest(routes, metric)
            information = space.divergences(changes) @ query / np.einsum("ki,ki->k", routes.flows, changes) ** 2
        budget.spend(3 * descent.work(len(changes), metric))

        # Many starts end in one place. The oldest of them has had the most sweeps.
        alive = np.flatnonzero(np.isfinite(information))
        shapes = np.round(_GRADES * routes.flows[alive] / routes.flows[alive].max(axis=1, keepdims=True))
        distinct = alive[np.unique(shapes, axis=0, return_index=True)[1]]
        best = distinct[np.argsort(information[distinct], kind="stable")][:_KEPT_STARTS]
        if len(best):
            self._routes = [routes.at(best)]
            self._changes = changes[best]

        found: list[Member] = []
        vertex = self.master.rates
        for start in best.tolist():
            if space.divergences(changes[start]) @ vertex < 1 and not (found and budget.is_spent):
                found += filter(None, [self.members.near(changes[start], routes.flows[start], query, budget)])
        yield Separation(Cuts.of(self.instance, [model for model, _ in found], [row for _, row in found]))

    def is_done(self) -> bool:
        rounds = max(self._patience, len(self._values) // 2)
        return len(self._values) >= rounds and self.master.lower.value <= self._values[-rounds] * (1 + self.master.tol)

    def work_of_master(self) -> float:
        rows = self.master.cuts.rows
        return super().work_of_master() + rows.nnz * (0.5 + 0.004 * min(rows.shape))

    @property
    def _lean(self) -> float:
        """The factor that brings the affine search's rates to the cost of the master's."""
        return min(1.0, self.master.value / self.instance.cost_of(self.affine.mean.rates)) ** 0.5

    def _fresh_changes(self, metric: Metric) -> Floats:
        """Worst cases of the affine search, alone or in threes; and the best changes so far, disturbed in two ways."""
        random = self._random
        count = _FRESH_STARTS // 4
        worst = self._worst_changes(_drawn_columns(self.affine, random, 4 * count)).reshape(4, count, -1)
        alone = worst[0] * np.exp(random.uniform(0, 1.5, (count, 1)))
        sums = (worst[1:] * random.uniform(0, 1.3, (3, count, 1))).sum(axis=0)
        if not self._routes:
            return np.vstack([alone, sums])
        chosen = (len(self._changes) * random.uniform(size=count) ** 1.5).astype(int)
        best = self._changes[chosen]
        spreads = np.sqrt(metric.space.variances / metric.rates) * np.exp(random.uniform(-2, 0.5, (count, 1)))
        raised = best + spreads * random.exponential(size=best.shape)
        return np.vstack([alone, sums, raised, best + self._detours(self._routes[0].flows[chosen])])

    def _worst_changes(self, columns: Ints) -> Floats:
        """Before the affine search has any, each is a lift of its column alone."""
        if self.affine.n_steps:
            return self.affine.worst_changes[columns]
        return 10 * self._usual_gap * (columns[:, None] == np.arange(len(self.affine.weights)))

    def _detours(self, flows: Floats) -> Floats:
        """For each flow, a bonus for one column that it does not play, at a node that it passes."""
        network = self.instance.network
        random = self._random
        nodes = network.source[(flows / random.exponential(size=flows.shape)).argmax(axis=1)]
        is_detour = (nodes[:, None] == network.source) & (flows == 0)
        columns = (is_detour * random.uniform(size=flows.shape)).argmax(axis=1)
        bonuses = np.zeros(flows.shape)
        bonuses[np.arange(len(flows)), columns] = self._usual_gap * np.exp(random.uniform(-0.5, 1.5, len(flows)))
        return bonuses


def _drawn_columns(search: AffineSearch, random: np.random.Generator, count: int) -> Ints:
    """Those whose rows bind are the likelier."""
    chances = np.sqrt(search.weights)
    return random.choice(len(chances), count, p=chances / chances.sum())
