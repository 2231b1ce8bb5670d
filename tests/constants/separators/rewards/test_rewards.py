"""Structures that couple the rewards, where exploring means travelling."""

import json
from dataclasses import replace
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import del_opt as do
from benchmarks import quotable
from del_opt._support.budget import Budget
from del_opt.constants.engine import work
from del_opt.constants.engine.cutting_planes import cutting_planes
from del_opt.constants.engine.flows import Flows
from del_opt.constants.engine.instance import Instance
from del_opt.constants.engine.master import MasterLP
from del_opt.constants.proofs.forms import AffinePotential
from del_opt.constants.routes.travelling import network_of
from del_opt.constants.separators.rewards.affine_potential import AffineSearch
from del_opt.constants.separators.rewards.separators import AffinePotentialSeparator
from del_opt.constants.separators.rewards.space import reward_space
from del_opt.constants.vetting import granted_limits
from del_opt.formulations.question import Question
from tests.reward_cases import STRUCTURES, convex, hills, least_information, smooth
from tests.travelling_cases import EXPECTED, case

CASES = Path(__file__).parents[3] / "cases" / "coupled"
GAUSSIAN = do.Gaussian(0.5)


@pytest.fixture(autouse=True)
def little_work(monkeypatch):
    monkeypatch.setattr(work, "DEFAULT_WORK", 4e5)


def network(mdp, structure):
    return network_of(Question.checked(mdp, structure, "exact", None))


@pytest.mark.many_cases
@pytest.mark.parametrize("model", [GAUSSIAN, pytest.param(do.Bernoulli(), marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", STRUCTURES)
def test_the_rates_are_just_enough_against_every_policy(name, model):
    structure, constraints = STRUCTURES[name]
    mdp = hills(model)
    k = do.regret_constant(mdp, structure & do.KnownTransitions())
    assert 1 - 1e-5 <= least_information(mdp, constraints, k.rates) <= k.upper / k.lower + 1e-5 <= 1.1
    assert k.upper < 0.9 * do.regret_constant(mdp, do.KnownTransitions()).lower
    assert do.verify(k.certificate())


@pytest.mark.many_cases
@pytest.mark.parametrize("name", ["corridor_3", "side_room", "sparse_0", "sparse_1", "sparse_2", "sparse_3"])
def test_with_free_moves_and_an_idle_row_the_bound_is_above_that_of_no_structure(name):
    mdp = case(name)
    idle = network(mdp, do.Convex(lambda P, R: [cp.sum(R) <= 1e3]))
    master = MasterLP(Instance(idle.question, flow_rows=Flows(idle)), 1e-4, lambda *_: None)
    cutting_planes(AffinePotentialSeparator(master, reward_space(idle)), Budget(allowed=5e5))
    assert 0.999 <= master.upper.value / EXPECTED[name]["unstructured"] < 2.5


@pytest.mark.slow
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_the_bracket_scales_with_the_unit(unit):
    mdp = hills(GAUSSIAN)
    plain = do.regret_constant(mdp, STRUCTURES["absolute values"][0] & do.KnownTransitions())
    scaled = mdp.replace(rewards=unit * mdp.rewards, reward_model=do.Gaussian(0.5 * unit))
    k = do.regret_constant(scaled, convex(lambda R: smooth(R / unit))[0] & do.KnownTransitions())
    assert (k.lower / unit, k.upper / unit) == pytest.approx((plain.lower, plain.upper), rel=0.02)
    assert do.verify(k.certificate())


@pytest.mark.parametrize("structure", [do.Unimodal(), do.Convex(lambda P, R: [cp.sum(R) <= 1e3])])
def test_states_that_cannot_be_reached_leave_the_lower_end_its_lifts_at_home(structure):
    mdp = quotable.with_hidden_state(do.generators.random_mdp(3, 2, seed=0))
    k = do.regret_constant(mdp, structure)
    assert k.lower == pytest.approx(do.regret_constant(mdp).lower, rel=1e-3)
    assert do.verify(k.certificate())


def test_an_unreachable_state_gives_no_information_but_links_its_neighbours():
    """Its first reward lies within 0.15 of four others, which are thus within 0.3 of each other."""
    mdp = hills(GAUSSIAN)
    through = do.Convex(lambda P, R: [cp.abs(R[8] - R[0]) <= 0.2, cp.abs(R[8] - R[4:8]) <= 0.15])
    k = do.regret_constant(quotable.with_hidden_state(mdp), through & do.KnownTransitions())

    def direct(R):
        return [cp.abs(R[0] - R[4:8]) <= 0.35, cp.max(R[4:8]) - cp.min(R[4:8]) <= 0.3]

    assert 1 - 1e-5 <= least_information(mdp, direct, k.rates[:4]) <= k.upper / k.lower + 1e-5 <= 1.1
    assert do.verify(k.certificate())


def test_the_lower_end_is_positive_where_the_affine_search_is_too_dear_to_begin(monkeypatch):
    monkeypatch.setattr(AffineSearch, "work_of_step", 1e12)
    mdp = hills(GAUSSIAN)
    structure, constraints = STRUCTURES["lipschitz"]
    k = do.regret_constant(mdp, structure & do.KnownTransitions())
    assert 6 < k.lower <= k.upper / least_information(mdp, constraints, k.rates)
    assert do.verify(k.certificate())


def test_a_sum_that_leaves_a_helper_over_gives_no_row():
    linked = network(hills(GAUSSIAN), STRUCTURES["absolute values"][0])
    region = reward_space(linked).region.region
    _, high = granted_limits(linked, sparse.eye_array(len(region.bound), format="csr"))
    holds_a_helper = np.diff(region.helpers.indptr) > 0
    assert holds_a_helper.any()
    assert np.isinf(high[holds_a_helper]).all()


def test_a_proof_for_known_moves_does_not_hold_for_free_ones():
    mdp = hills(GAUSSIAN)
    structure = STRUCTURES["lipschitz"][0]
    k = do.regret_constant(mdp, structure & do.KnownTransitions())
    assert isinstance(k.certificate().flow.upper, AffinePotential)
    assert "against lifting" in str(do.verify(replace(k.certificate(), structure=structure)))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["hills_6", "hills_12", "hills_3x3", "hills_4x4", "hills_6x6"])
def test_stored_cases_are_narrow_and_overlap_the_known_brackets(name, monkeypatch):
    monkeypatch.setattr(work, "DEFAULT_WORK", 2e6)
    known = "rewards, known moves"
    lower, upper = json.loads((CASES / "expected.json").read_text())[name][known]
    k = do.regret_constant(do.load(CASES / f"{name}.npz"), do.load_structures(CASES / f"{name}.npz")[known])
    assert lower <= k.upper <= 1.1 * k.lower
    assert k.lower <= upper
