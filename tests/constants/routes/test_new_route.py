"""A new structure, a new separator and its route, each one class, with one line of registration."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import sparse

import del_opt as do
from del_opt.constants import routes
from del_opt.constants.bracket import Bracket
from del_opt.constants.engine.cuts import Cuts
from del_opt.constants.engine.cutting_planes import Separation, Separator
from del_opt.constants.engine.master import Upper
from del_opt.constants.engine.search import run_separator
from del_opt.constants.routes.base import Information, Route
from del_opt.divergences.witness import Witness
from del_opt.files import dicts


@dataclass(frozen=True, repr=False)
class Capped(do.Structure):
    """No mean reward is above `cap`."""

    cap: float

    def region(self, mdp):
        pairs = mdp.available.size
        means = sparse.hstack([sparse.csr_array((pairs, pairs * mdp.n_states)), sparse.eye_array(pairs)])
        return do.Region.linear(means, do.Region.AT_MOST, self.cap)


class NearestArm(Separator):
    """Of some confusing MDPs, it finds the one against which a query gives the least."""

    def __init__(self, master, witnesses):
        super().__init__(master)
        self.cuts = Cuts.of_witnesses(self.instance, witnesses)

    def separate(self, query, budget):
        information = self.cuts.rows @ query
        least = information.min(initial=np.inf)
        if least > 0:
            yield Separation(upper=Upper.of(self.instance, query / least))
        yield Separation(self.cuts.at(information.argsort()[:1]))


class CappedBandit(Route):
    """With one state, each arm is lifted alone, and can be if the cap is above the best mean.

    A structure from outside the package comes wrapped, with the object itself as `own`.
    """

    def applies(self):
        return self.structure.name == "Capped" and self.mdp.n_states == 1

    def cuts(self, question):
        best = question.mdp.rewards.max()
        pairs = question.liftable if self.structure.own.cap > best else []
        lifted = np.array([best + 1e-9])
        return [Witness(pair, np.array([pair]), np.ones((1, 1)), lifted, policy=np.array([pair])) for pair in pairs]

    def solve(self, question, options):
        outcome = run_separator(question, options, lambda master, budget: NearestArm(master, self.cuts(question)))
        return replace(Bracket.of_search(outcome), cuts=outcome.master.lower.cuts.witnesses())

    def nearest(self, question, pair, rates):
        return next((cut.to_mdp(question.mdp) for cut in self.cuts(question) if cut.lifted == pair), None)

    def information(self, question, rates, tol):
        for cut in self.cuts(question):
            given = cut.information(question.mdp, question.suboptimal) @ rates[question.suboptimal]
            yield Information(cut.lifted, given, given)


ARMS = do.generators.bandit([0.1, 0.4, 0.7])


@pytest.fixture
def registered(monkeypatch):
    monkeypatch.setattr(routes, "ROUTES", [CappedBandit, *routes.ROUTES])
    monkeypatch.setitem(dicts._STRUCTURES, "capped", Capped)
    monkeypatch.delattr(routes.ConvexSearch, "solve")  # so that nothing can go round the new route
    monkeypatch.delattr(routes.ConvexSearch, "is_met")


def test_the_structure_alone_takes_the_convex_route():
    assert do.regret_constant(ARMS, Capped(0.9)).value == pytest.approx(do.regret_constant(ARMS).value, rel=2e-4)
    assert do.regret_constant(ARMS, Capped(0.7)).value == 0


@pytest.mark.usefixtures("registered")
def test_the_route_gives_results_and_certificates(tmp_path):
    k = do.regret_constant(ARMS, Capped(0.9))
    assert (k.value, k.kind) == (pytest.approx(do.regret_constant(ARMS).value), "exact")
    assert [witness.policy.tolist() for witness in k.witnesses] == [[0], [1]]
    assert k.confusing_model(0, 1).rewards[0] == pytest.approx([0.1, 0.7, 0.7])
    k.certificate().save(tmp_path / "k.json")
    assert do.verify(tmp_path / "k.json")
    assert not do.verify(replace(k.certificate(), rates=0.9 * k.certificate().rates))


@pytest.mark.usefixtures("registered")
def test_the_route_is_an_oracle():
    def poor_plays(cap):
        agent = do.DEL(1, 3, do.Oracle(Capped(cap)), "experiment", growth=0.5)
        run = do.simulate(ARMS, agent, 5000)
        assert run.oracle_failures == 0
        return run.visits[-1, 0, 1]

    assert poor_plays(0.9) > 50 > 3 * poor_plays(0.5)
