from dataclasses import replace

import numpy as np
import pytest

import del_opt as do
from del_opt.constants.routes import partly_parametric
from del_opt.constants.routes.parametric import directions_of
from del_opt.constants.separators.parameters.screening import screened
from del_opt.constants.separators.parameters.shared import SharedLifts
from del_opt.constants.vetting import lift_flaw
from tests.constants.separators.parameters.test_affine import assert_certified, through_cones
from tests.parametric_cases import hidden_family, hidden_span
from tests.random_questions import question

SPANS = [do.LinearMixture, do.LinearRewards]


@pytest.fixture(autouse=True)
def at_any_size(monkeypatch):
    monkeypatch.setattr(partly_parametric, "_FEW_MOVES", 0)


@pytest.mark.parametrize("unit", [1e-200, 1e120])
def test_the_constant_follows_the_unit(unit):
    expected, found = (do.regret_constant(*question("linear-rewards", 0, unit=each), tol=0.01) for each in (1, unit))
    assert found.lower / unit <= expected.upper <= 1.03 * found.lower / unit
    assert expected.lower <= found.upper / unit


@pytest.mark.many_cases
@pytest.mark.parametrize("span", SPANS)
@pytest.mark.parametrize("model", [None, do.Gaussian(0.5)])
def test_with_a_free_half_it_agrees_with_the_cone_programmes(span, model):
    mdp, structure = hidden_span(0, span, n_states=3, reward_model=model)
    k = do.regret_constant(mdp, structure)
    other = do.regret_constant(mdp, through_cones(structure), tol=1e-3)
    assert k.kind == "exact"
    assert other.lower <= k.upper * (1 + 1e-7)
    assert k.lower <= other.upper * (1 + 1e-7)
    assert_certified(k)
    assert not do.verify(replace(k.certificate(), rates=0.999 * k.certificate().rates))


@pytest.mark.parametrize("span", SPANS)
def test_the_screen_is_safe_and_nearly_tight(span):
    mdp, structure = hidden_span(1, span, n_states=12)
    k = do.regret_constant(mdp, structure, tol=0.1)
    asked = k.programme.question
    lifts = SharedLifts(asked, directions_of(asked))
    rates = np.where(k.plan.suboptimal, 100.0, 0).ravel()
    needs = screened(lifts, rates).needs
    numbers = np.flatnonzero(np.isfinite(needs) & (needs > 100))[:4]
    assert len(numbers)
    for number in numbers:
        raised = rates.copy()
        raised[lifts.pairs[number]] = needs[number]
        assert 1 <= lifts.nearest(raised, np.array([number]), 1e-7).uppers[0] <= 1.1


def test_a_large_mixture_lies_just_above_known_transitions():
    mdp, structure = hidden_span(2, do.LinearMixture, n_states=150)
    k = do.regret_constant(mdp, structure)
    known = do.regret_constant(mdp, do.KnownTransitions()).value
    assert k.kind == "exact"
    assert known <= k.upper <= 1.05 * known


@pytest.mark.parametrize("span", SPANS)
def test_no_time_leaves_the_two_closed_forms(span):
    mdp, structure = hidden_span(0, span)
    k = do.regret_constant(mdp, structure, time_limit=0)
    known = do.KnownTransitions() if span is do.LinearMixture else do.KnownRewards()
    assert k.status == "time limit"
    assert (k.lower, k.upper) == pytest.approx([do.regret_constant(mdp, each).value for each in (known, None)])


def test_rewards_of_0_can_leave_theta_no_room():
    river = do.generators.river_swim(6)
    signs = np.resize([1, -1], (6, 1)) * (river.rewards == 0) * do.plan(river).suboptimal
    k = do.regret_constant(river, do.LinearRewards(np.dstack([river.rewards, signs])))
    assert k.value == pytest.approx(do.regret_constant(river, do.KnownRewards()).value, rel=1e-6)


def test_with_away_states_it_needs_no_cone_programme():
    family = hidden_family(0, 1, travels=True, n_states=3)
    mdp = family.mdp
    structure = do.LinearMixture([mdp.transitions, mdp.transitions + family.of_transitions[0]])
    with do.limits(cone_pairs=1):
        k = do.regret_constant(mdp, structure, tol=0.01)
        assert do.verify(k.certificate())
    least, most = (do.regret_constant(mdp, each, tol=0.01) for each in (do.KnownTransitions(), do.Unstructured()))
    assert 0 < 0.99 * least.lower <= k.lower <= most.upper
    assert least.lower <= k.upper <= 1.02 * most.upper


def test_a_large_certificate_is_checked_against_the_span():
    mdp = do.generators.random_mdp(300, 4, successors=5)
    unseen = np.random.default_rng(0).normal(size=(2, 300, 4)) * ~do.plan(mdp).optimal
    structure, other = (do.LinearRewards(np.dstack([mdp.rewards, each])) for each in unseen)
    certificate = do.regret_constant(mdp, structure, tol=0.1).certificate()
    assert any(witness.theta is not None for witness in certificate.witnesses)
    assert do.verify(certificate)
    assert "outside the structure" in str(do.verify(certificate, other))


def test_a_cut_at_the_edge_of_the_rewards_range_has_a_finite_witness():
    mdp, structure = hidden_span(0, do.LinearRewards)
    asked = do.regret_constant(mdp, structure, tol=0.5).programme.question
    lifts = SharedLifts(asked, directions_of(asked))
    for number, slopes in enumerate(lifts.slopes):
        cut, row = lifts.cut(number, slopes * lifts.directions.polytope.limits.reach(slopes))
        assert not lift_flaw(asked, cut.witness(cut.lifted))
        assert cut.witness(cut.lifted).information(asked.mdp, asked.suboptimal) == pytest.approx(row, rel=1e-4)
