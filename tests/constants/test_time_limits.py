"""A time limit may fall at any point of a solve. A clock that ticks at each look makes that the same in every run."""

import json
import pickle
from itertools import count

import numpy as np
import pytest

import del_opt as do
from benchmarks import shapes
from benchmarks.time_limits import in_episodes, queue, with_a_home, with_candidates
from del_opt._support import budget, cutoff
from del_opt._support.cutoff import CLOCK, OutOfTime, check_time, cut_off_at
from del_opt.constants.routes import InParameters
from del_opt.constants.separators.travel import tree

pytestmark = pytest.mark.filterwarnings("ignore::del_opt.DelOptWarning")

SMALL = do.generators.random_mdp(4, 2)
QUESTIONS = {
    "closed form": lambda: (SMALL,),
    "finite": lambda: with_candidates(do.generators.random_mdp(10, 4), 12),
    "travelling": lambda: (with_a_home(SMALL),),
    "travelling envelope": lambda: (with_a_home(SMALL), None, "envelope"),
    "travelling finite": lambda: with_candidates(with_a_home(do.generators.random_mdp(6, 3)), 6),
}


def cut_after(looks, question, monkeypatch):
    """The result if the cutoff passes after so many looks at the clock."""
    ticks = count()
    with monkeypatch.context() as patch:
        patch.setattr(budget, "_SMALL_JOB", 0)
        patch.setattr(CLOCK, "now", lambda: 0.0 if next(ticks) <= looks else 1e6)
        return do.regret_constant(*question, tol=0.05, time_limit=1000)


@pytest.mark.many_cases
@pytest.mark.parametrize("name", QUESTIONS)
def test_the_bracket_holds_wherever_the_time_runs_out(name, monkeypatch):
    question = QUESTIONS[name]()
    whole = do.regret_constant(*question[:2], tol=0.05)
    stopped = 0
    for looks in [1, 10, 20, 25, 30, 35, 40, 50, 70]:
        k = cut_after(looks, question, monkeypatch)
        assert k.lower <= whole.upper
        assert whole.lower <= k.upper
        assert do.verify(k.certificate())
        if k.status is not do.Status.TIME_LIMIT:
            break
        stopped += 1
    assert stopped >= 2


def test_some_of_the_candidates_give_a_lower_end_and_no_upper(monkeypatch):
    question = QUESTIONS["finite"]()
    results = (cut_after(looks, question, monkeypatch) for looks in range(10, 80, 2))
    k = next(k for k in results if k.lower > 0 and k.status is do.Status.TIME_LIMIT)
    assert (k.value, k.upper, k.kind) == (k.lower, np.inf, do.Kind.PARTIAL_BOUND)


def test_a_loop_that_is_built_too_late_proves_nothing(monkeypatch):
    problem = do.Episodic(SMALL, horizon=3, start=0)
    k = cut_after(0, (problem,), monkeypatch)
    assert (k.lower, k.upper, k.status) == (0, np.inf, do.Status.TIME_LIMIT)
    assert k.problem == problem


def test_a_result_with_no_plan_makes_it_when_asked(monkeypatch):
    mdp = shapes.corridor(20)
    k = cut_after(1, (mdp,), monkeypatch)
    assert "0 <= K <= inf" in str(k)
    assert "_planned" not in vars(k)
    assert pickle.loads(pickle.dumps(k)).plan.gain == do.plan(mdp).gain
    assert json.loads(k.to_json())["upper"] is None


def test_a_cutoff_ends_with_its_block():
    with pytest.raises(OutOfTime), cut_off_at(-np.inf):
        do.plan(SMALL)
    check_time()


@pytest.mark.many_cases
@pytest.mark.parametrize(
    "question",
    [
        lambda: queue(4, horizon=3, stationary=True),
        lambda: queue(4, horizon=2),
        lambda: queue(4, discount=0.9),
        lambda: in_episodes(*with_candidates(SMALL, 3), 2),
    ],
    ids=["stationary", "stages", "discount", "finite"],
)
def test_no_moment_lets_the_private_exception_out(question, monkeypatch):
    whole = do.regret_constant(*question())
    statuses = set()
    for looks in [*np.unique(np.geomspace(1, 1500, 40).astype(int)), np.inf]:
        k = cut_after(looks, question(), monkeypatch)
        assert k.lower <= whole.upper
        assert whole.lower <= k.upper
        assert k.to_dict()["status"] == k.status
        statuses.add(k.status)
    assert statuses == {do.Status.TIME_LIMIT, do.Status.SOLVED}


def test_writing_up_cannot_run_out_of_time(monkeypatch):
    solve = InParameters.solve

    def then_late(*arguments):
        found = solve(*arguments)
        monkeypatch.setattr(CLOCK, "now", lambda: 1e12)
        return found

    monkeypatch.setattr(budget, "_SMALL_JOB", 0)
    monkeypatch.setattr(InParameters, "solve", then_late)
    k = do.regret_constant(*queue(6, horizon=4, stationary=True), "partial", time_limit=1000)
    assert (k.lower, k.status) == (0, do.Status.SOLVED)


def test_a_slow_build_is_held_to_the_limit_on_a_small_mdp(monkeypatch):
    calls = []

    def slow(theta):
        calls.append(theta)
        return [[[1.0], [1.0]]], [[0.6, theta[0]]]

    monkeypatch.setattr(cutoff, "monotonic", lambda: 0.1 * len(calls))
    k = do.regret_constant(do.generators.bandit([0.6, 0.3]), do.Parametric(slow, [0.3], (0, 1)), time_limit=1)
    assert k.status is do.Status.TIME_LIMIT
    assert 0.1 * len(calls) <= 2


@pytest.mark.slow
def test_the_default_effort_asks_once_whether_a_policy_is_gainless(monkeypatch):
    rows = np.zeros((5, 2, 5))
    rows[:, 0] = [[0, 16, 0, 0, 0], [0, 12, 4, 0, 0], [0, 4, 12, 0, 0], [0, 2, 14, 0, 0], [0, 2, 0, 0, 14]]
    rows[:, 1] = [[0, 0, 4, 0, 12], [15, 0, 0, 0, 1], [0, 0, 0, 12, 4], [0, 0, 0, 0, 16], [8, 8, 0, 0, 0]]
    mdp = do.MDP(rows / 16, np.array([[3, 1], [4, 1], [4, 3], [0, 3], [1, 0]]) / 4)
    asked = []
    search = tree.gainless_potential
    monkeypatch.setattr(tree, "gainless_potential", lambda *given: asked.append(1) or search(*given))
    k = do.regret_constant(do.Episodic(mdp, discount=0.75, start=0))
    assert k.upper < 1.2 * k.lower
    assert 0 < len(asked) < 100
