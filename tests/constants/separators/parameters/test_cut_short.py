"""Wherever the time runs out, the routes in θ give a bracket that holds."""

from itertools import count

import pytest

import del_opt as do
from del_opt._support import budget
from del_opt._support.cutoff import CLOCK
from del_opt.constants.routes import partly_parametric
from tests.parametric_cases import hidden_family, hidden_span


def of_family(travels):
    family = hidden_family(1, 1, travels=travels)
    return family.mdp, family.structure


QUESTIONS = {
    "affine": lambda: of_family(False),
    "travelling": lambda: of_family(True),
    "free rewards": lambda: hidden_span(0, do.LinearMixture),
    "free transitions": lambda: hidden_span(0, do.LinearRewards, n_states=2, size=1),
}


@pytest.mark.many_cases
@pytest.mark.filterwarnings("ignore:There was no time left")
@pytest.mark.parametrize("name", QUESTIONS)
def test_any_cutoff_leaves_a_valid_bracket(name, monkeypatch):
    monkeypatch.setattr(partly_parametric, "_FEW_MOVES", 0)
    whole = do.regret_constant(*QUESTIONS[name]())
    assert whole.lower > 0
    monkeypatch.setattr(budget, "_SMALL_JOB", 0)
    statuses = set()
    for looks in (1, 8, 16, 24, 32, 48, 70, 100, 100_000):
        question = QUESTIONS[name]()
        ticks = count()
        with monkeypatch.context() as patch:
            patch.setattr(CLOCK, "now", lambda ticks=ticks, looks=looks: 0.0 if next(ticks) < looks else 1e9)
            found = do.regret_constant(*question, time_limit=100)
        assert found.lower <= whole.upper
        assert whole.lower <= found.upper
        assert do.verify(found.certificate())
        statuses.add(found.status)
    assert statuses == {do.Status.TIME_LIMIT, do.Status.SOLVED}
