"""The search by sweeps, which takes over where there are many away states, and its proof by roots (Result 26)."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import del_opt as do
from benchmarks import communicating, wide
from del_opt.constants.engine import work
from del_opt.constants.proofs.forms import RootPotentials
from del_opt.constants.separators.travel import single_lifts, split_search
from tests.travelling_cases import EXPECTED, case

pytestmark = pytest.mark.filterwarnings("ignore::del_opt.DelOptWarning")


def by_sweeps(*question, effort=3e5, **options):
    """As if the MDP were large."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(work, "DEFAULT_WORK", effort)
        patch.setattr(single_lifts, "MANY_NODES", 0)
        for name in ("MANY_NODES", "MOST_DENSE_NODES", "_FEWEST_STEPS"):
            patch.setattr(split_search, name, 0)
        return do.regret_constant(*question, **options)


def assert_proved(k):
    certificate = k.certificate()
    assert do.verify(certificate)
    assert (certificate.lower, certificate.upper) == pytest.approx((k.lower, k.upper), rel=1e-4)


@pytest.mark.many_cases
@pytest.mark.parametrize("seed", range(12))
def test_the_bracket_overlaps_that_of_the_brute_force(seed):
    lower, upper = communicating.brute_force_brackets()[seed]
    k = by_sweeps(*communicating.seeded_question(seed))
    assert k.lower <= upper * (1 + 1e-3)
    assert k.upper >= lower * (1 - 1e-6)
    assert_proved(k)


@pytest.mark.many_cases
@pytest.mark.parametrize("seed", [110, 124])
def test_a_nearly_free_loop_is_found_beside_dear_ones(seed):
    lower, _ = communicating.brute_force_brackets()[seed]
    k = by_sweeps(*communicating.seeded_question(seed), effort=1.2e6)
    assert 0.97 * lower <= k.lower <= k.upper <= 1.1 * lower


@pytest.mark.many_cases
@pytest.mark.parametrize("model", [do.Gaussian(0.5), do.Poisson(), do.Joint(0, 1)], ids=repr)
def test_it_comes_near_to_what_the_tree_proves(model):
    mdp = case("corridor_3", model)
    exact = do.regret_constant(mdp, tol=1e-2)
    k = by_sweeps(mdp, effort=6e5)
    assert 0.97 * exact.lower <= k.lower <= exact.upper
    assert exact.lower <= k.upper <= 1.15 * exact.upper
    assert_proved(k)


@pytest.mark.many_cases
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_the_unit_of_the_rewards_does_not_matter(unit):
    mdp = case("corridor_3")
    plain, k = (by_sweeps(do.MDP(mdp.transitions, u * mdp.rewards, reward_model=do.Gaussian(u))) for u in (1, unit))
    assert (k.lower / unit, k.upper / unit) == pytest.approx((plain.lower, plain.upper), rel=0.02)
    assert_proved(k)


def test_its_bounds_hold_under_a_constraint():
    def at_least_two(model):
        return [sum(model.rate.values()) >= 2]

    k = by_sweeps(case("corridor_3"), effort=6e5, constraints=at_least_two)
    exact = EXPECTED["corridor_3"]["unstructured"]
    assert 0.95 * exact <= k.lower <= exact * 1.001
    assert exact / 1.001 <= k.upper <= 1.2 * exact


@cache
def proved_by_roots():
    certificate = by_sweeps(case("corridor_3"), effort=6e5).certificate()
    assert isinstance(certificate.flow.upper, RootPotentials)
    return certificate


def with_proof(certificate, **fields):
    return replace(certificate, flow=certificate.flow._replace(upper=certificate.flow.upper._replace(**fields)))


def cheaper(certificate, share=0.97):
    return replace(certificate, lower=0.0, upper=share * certificate.upper, rates=share * certificate.rates)


FORGERIES = {
    "smaller rates": lambda c, proof: cheaper(c),
    "smaller rates and limits": lambda c, proof: with_proof(cheaper(c), limits=0.97 * proof.limits),
    "smaller rates and huge limits": lambda c, proof: with_proof(cheaper(c), limits=1e300 * proof.limits),
    "no rates": lambda c, proof: cheaper(c, 0.0),
    "a missing potential": lambda c, proof: with_proof(c, potentials=proof.potentials[:-1]),
    "no potential": lambda c, proof: with_proof(c, potentials=proof.potentials[:0]),
    "short potentials": lambda c, proof: with_proof(c, potentials=proof.potentials[:, :-1]),
    "a peak at each root": lambda c, proof: with_proof(cheaper(c), potentials=1e3 * np.eye(len(proof.potentials))),
    "potentials that overflow": lambda c, proof: with_proof(cheaper(c), potentials=1e308 * np.sign(proof.potentials)),
    "negative limits": lambda c, proof: with_proof(c, limits=-proof.limits),
    "limits of 0": lambda c, proof: with_proof(c, limits=0 * proof.limits),
    "limits that are no numbers": lambda c, proof: with_proof(c, limits=np.nan * proof.limits),
    "a missing limit": lambda c, proof: with_proof(c, limits=proof.limits[:-1]),
}


@pytest.mark.parametrize("name", FORGERIES)
def test_a_forged_proof_is_rejected(name):
    certificate = proved_by_roots()
    assert not do.verify(FORGERIES[name](certificate, certificate.flow.upper))


def test_no_limits_prove_an_upper_bound_below_the_constant():
    certificate = proved_by_roots()
    proof = certificate.flow.upper
    too_cheap = cheaper(certificate, 0.99 * EXPECTED["corridor_3"]["unstructured"] / certificate.upper)
    rng = np.random.default_rng(0)
    for spread in np.geomspace(0.01, 3, 20):
        limits = proof.limits * np.exp(spread * rng.normal(size=proof.limits.shape))
        potentials = np.repeat(proof.potentials, 10, axis=0)
        potentials += spread * rng.normal(size=potentials.shape)
        assert not do.verify(with_proof(too_cheap, limits=limits, potentials=potentials))


def test_the_proof_survives_its_file_and_a_damaged_one_is_refused(tmp_path):
    path = tmp_path / "proof.json"
    proved_by_roots().save(path)
    assert do.verify(path)
    document = json.loads(path.read_text())
    roots = document["flow"]["roots"]
    for potentials in (roots["potentials"][0], [[0.0], [0.0, 1.0]], "flat"):
        path.write_text(
            json.dumps(document | {"flow": document["flow"] | {"roots": roots | {"potentials": potentials}}})
        )
        with pytest.raises(do.InputError, match="potentials"):
            do.Certificate.load(path)


@pytest.mark.slow
def test_more_effort_narrows_both_ends_with_over_400_away_states(monkeypatch):
    mdp = communicating.certain_grid(21)
    found = []
    for effort in (1.5e6, 6e6):
        monkeypatch.setattr(work, "DEFAULT_WORK", effort)
        found.append(do.regret_constant(mdp))
    quick, long = found
    assert quick.lower < long.lower <= long.upper < quick.upper
    assert long.upper <= 1.3 * long.lower


@pytest.mark.slow
@pytest.mark.parametrize(("name", "widest"), [("cliff_9", 1.4), ("inventory_20", 1.05)])
def test_the_default_effort_gives_a_bracket_to_quote(name, widest):
    k = do.regret_constant(do.load(wide.CASES / f"{name}.npz"))
    lower, upper = wide.KNOWN[name]
    assert 0.99 * lower <= k.lower <= k.upper <= min(upper, widest * k.lower)


@pytest.mark.parametrize("capacity", [30, 45])
def test_a_flow_is_found_where_random_play_never_comes_home(capacity, monkeypatch):
    """Most orders fill the shelf, and only a long run of none empties it."""
    monkeypatch.setattr(work, "DEFAULT_WORK", 1e4)
    k = do.regret_constant(do.generators.inventory(capacity, censored=True))
    assert 0 < k.lower < k.upper < np.inf
    assert_proved(k)


@pytest.mark.slow
def test_a_loop_that_almost_never_passes_home_is_judged_rightly(monkeypatch):
    """Play that heads for a far corner of a grid must slip many times in a row to come home."""
    monkeypatch.setattr(work, "DEFAULT_WORK", 1e6)
    monkeypatch.setattr(split_search.SplitSearch, "can_refine", False)
    k = do.regret_constant(do.load(wide.CASES / "rough_10.npz"))
    assert_proved(k)
