"""For each separator, a bracket that needs it: the first test fails if it finds nothing, as the second shows."""

import importlib
import pkgutil
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

import del_opt as do
from del_opt.constants import separators
from del_opt.constants.engine import work
from del_opt.constants.engine.cutting_planes import Separator
from tests.constants.engine.test_constraints import arms, of_family, with_two_members
from tests.factored_cases import in_one_table, random_case
from tests.model.rewards.test_new_models import Coin
from tests.parametric_cases import hidden_family, hidden_span
from tests.reward_cases import STRUCTURES, hills
from tests.travelling_cases import case, certain

for module in pkgutil.walk_packages(separators.__path__, f"{separators.__name__}."):
    importlib.import_module(module.name)
SEPARATORS = {
    each.__name__: each for each in Separator.__subclasses__() if each.__module__.startswith(separators.__name__)
}


class Bite(NamedTuple):
    question: Callable
    widest: float = 1.001
    """The most that upper / lower may be."""
    least_lower: float = 0.0
    work: float = work.DEFAULT_WORK


def curved():
    family = hidden_family(0, 2)
    return family.mdp, do.Parametric(lambda theta: family.structure.build(np.sinh(theta)), [0, 0], affine=False)


def smooth_hills():
    return hills(do.Gaussian(0.5)), STRUCTURES["lipschitz"][0] & do.KnownTransitions()


def ring():
    return certain(
        [[0, 1], [0, 2], [0, 3], [0, 1]], [[0.8, 0.2], [0.1, 0.6], [0.1, 0.7], [0.1, 0.5]]
    ), do.KnownTransitions()


def horizon():
    return (do.Episodic(do.generators.random_mdp(3, 2, seed=1), horizon=3, start=0, stationary=True),)


BITES = {
    "ConeSeparator": Bite(lambda: (arms()[0].replace(reward_model=do.Bernoulli()), arms()[1])),
    "ListedMembers": Bite(with_two_members),
    "LiftSeparator": Bite(lambda: of_family(0, 2)),
    "SharedLiftSeparator": Bite(lambda: hidden_span(0, do.LinearMixture)),
    "SingleLifts": Bite(lambda: (case("corridor_3").replace(reward_model=Coin()),), np.inf, 3.4),
    "CycleSeparator": Bite(ring, work=8e4),
    "PolicyDescent": Bite(lambda: (case("grid_3"),), np.inf, 9.86, work=3e5),
    "FlowBranching": Bite(lambda: (case("corridor_3"),)),
    "SparseDescent": Bite(lambda: (do.generators.deep_sea(12),), np.inf, 42, work=6e5),
    "RootSweeps": Bite(lambda: (do.generators.corridor(70),), 1.5, work=6e5),
    "CoupledSeparator": Bite(lambda: (case("corridor_3"), do.Unimodal()), np.inf, 3.4, work=5e5),
    "AffinePotentialSeparator": Bite(smooth_hills, 1.05, work=3e5),
    "RewardSeparator": Bite(smooth_hills, 1.05, work=3e5),
    "StepDescent": Bite(lambda: of_family(0, 7, True), np.inf, 10, work=5e5),
    "StepBranching": Bite(lambda: of_family(1, 1, True)),
    "CurvedDescent": Bite(curved, np.inf, 33.9, work=2e5),
    "StageDescent": Bite(horizon),
    "ShareBranching": Bite(horizon),
    "TableSeparator": Bite(lambda: random_case(1)[:2]),
    "TableDescent": Bite(lambda: in_one_table(case("side_room")), np.inf, 4.23, work=3e5),
}


def holds(name, monkeypatch):
    bite = BITES[name]
    monkeypatch.setattr(work, "DEFAULT_WORK", bite.work)
    k = do.regret_constant(*bite.question())
    return bite.least_lower < k.lower and k.upper <= bite.widest * k.lower


def test_every_separator_has_a_case():
    assert set(SEPARATORS) == set(BITES)


@pytest.mark.parametrize("name", BITES)
def test_the_bracket_is_reached(name, monkeypatch):
    assert holds(name, monkeypatch)


@pytest.mark.filterwarnings("ignore::del_opt.DelOptWarning")
@pytest.mark.parametrize("name", BITES)
def test_it_is_not_reached_without_the_separator(name, monkeypatch):
    monkeypatch.setattr(SEPARATORS[name], "start", lambda *_: ())
    monkeypatch.setattr(SEPARATORS[name], "is_done", lambda _: True)
    assert not holds(name, monkeypatch)
