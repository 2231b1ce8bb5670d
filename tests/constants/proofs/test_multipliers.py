"""Each form of multipliers is needed where it is given, and proves no more than is true."""

import json
from dataclasses import replace
from functools import cache

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import del_opt as do
from del_opt.constants.proofs import terms
from del_opt.constants.proofs.dual_cones import sizes_in_dual_cones
from del_opt.constants.proofs.multipliers import Multipliers, ParameterProof, RowMultipliers
from del_opt.constants.proofs.shapes import Damaged
from del_opt.structures.region import Cone
from tests import proof_cases

pytestmark = pytest.mark.filterwarnings("ignore::del_opt.DelOptWarning")
QUESTIONS = proof_cases.questions()


@cache
def certificate_for(name):
    return do.regret_constant(**QUESTIONS[name]).certificate()


def too_cheap(certificate):
    """Its upper end is just below its own lower one."""
    share = 0.9999 * certificate.lower / certificate.upper
    return replace(
        certificate, lower=0.0, witnesses=(), upper=share * certificate.upper, rates=share * certificate.rates
    )


@pytest.mark.parametrize(
    ("name", "used"),
    [
        ("lazy-rows", lambda found: any(len(members) for each in found.rows for members in each.members)),
        ("helpers", lambda found: found.rows),
        ("every-cone", lambda found: found.rows),
        ("branches", lambda found: len({each.branch for each in found.rows}) > 1),
        ("edges", lambda found: any(len(each.values) and len(each.reward_values) for each in found.edges)),
        ("planes", lambda found: found.parameters.lifts.counts.max() > 1),
        ("free-half", lambda found: len(found.parameters.rises)),
        ("equalities", lambda found: len(found.parameters.equalities)),
        ("step-boxes", lambda found: len(found.parameters.boxes) > 2),
    ],
)
def test_the_multipliers_prove_the_upper_end_and_no_lower_one(name, used):
    certificate = certificate_for(name)
    assert used(certificate.multipliers)
    assert certificate.lower > 0
    assert do.verify(certificate)
    assert not do.verify(replace(certificate, multipliers=Multipliers()))
    assert not do.verify(too_cheap(certificate))


@pytest.mark.many_cases
@pytest.mark.parametrize("name", ["helpers", "branches", "planes", "free-half", "step-boxes"])
def test_the_solvers_supply_missing_multipliers_for_a_true_claim_only(name):
    bare = replace(certificate_for(name), multipliers=None)
    assert do.verify(bare)
    assert not do.verify(too_cheap(bare))


def test_multipliers_are_found_anew_for_a_structure_that_is_written_otherwise():
    certificate = do.regret_constant(
        proof_cases.ARMS, do.Convex(lambda P, R: [R[1] <= R[2] + 0.2, R <= 1])
    ).certificate()
    reordered = do.Convex(lambda P, R: [R <= 1, R[1] <= R[2] + 0.2])
    assert not do.verify(replace(certificate, structure=reordered))
    assert do.verify(certificate, reordered)


def test_a_finer_tol_gets_finer_multipliers():
    assert do.verify(certificate_for("lazy-rows"), tol=1e-8)


def test_every_branch_of_a_union_needs_its_own():
    certificate = certificate_for("branches")
    rows = certificate.multipliers.rows
    for at in range(len(rows)):
        assert not do.verify(replace(certificate, multipliers=Multipliers(rows[:at] + rows[at + 1 :])))


@pytest.mark.parametrize("means", [[0.1, 1.0, 0.5, 0.2], [1.0, 1.0, 0.5, 0.2], [0.0, 0.5, 0.7, 0.2, 0.0]])
def test_branches_that_force_a_certainty_or_contradict_optimal_play_are_proved_empty(means):
    assert do.verify(do.regret_constant(do.generators.bandit(means), do.Unimodal()).certificate())


def test_an_inequality_cannot_be_turned_round():
    capped = do.Convex(lambda P, R: [R[1] >= 0.1])
    certificate = do.regret_constant(do.generators.bandit([0.9, 0.5]), capped).certificate()
    free = replace(certificate, lower=0.0, witnesses=(), upper=0.0, rates=0 * certificate.rates)
    turned = RowMultipliers(1, 0, 1.0, np.array([0]), np.array([-1.0]))
    assert "negative multiplier" in str(do.verify(replace(free, multipliers=Multipliers((turned,)))))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda proof: proof._replace(boxes=proof.boxes[:-1]), "no entry"),
        (lambda proof: proof._replace(boxes=proof.boxes + proof.boxes[-1:]), "after the last box"),
        (lambda proof: proof._replace(boxes=(proof.boxes[0]._replace(axis=None),)), "not shown"),
        (lambda proof: proof._replace(basis=proof.basis * [1, 0, 1, 0]), "does not span"),
        (lambda proof: proof._replace(idle=np.array([1.0, 0.0])), "changes a law"),
        (lambda proof: proof._replace(equalities=np.array([4]), equality_weights=np.ones(1)), "damaged"),
        (lambda proof: proof._replace(sides=proof.sides._replace(weights=proof.sides.weights / 2)), "in a box"),
        (lambda proof: ParameterProof(proof.basis), "not shown"),
    ],
)
def test_boxes_of_steps_must_cover_every_step(change, reason):
    certificate = certificate_for("step-boxes")
    changed = Multipliers(parameters=change(certificate.multipliers.parameters))
    assert reason in str(do.verify(replace(certificate, multipliers=changed)))


def test_another_basis_for_the_same_steps_is_followed():
    certificate = certificate_for("planes")
    proof = certificate.multipliers.parameters
    turn = np.array([[0.6, -0.8], [0.8, 0.6]])
    planes = tuple(
        each._replace(normal=each.normal @ turn, point=each.point @ turn if len(each.point) else each.point)
        for each in proof.planes
    )
    turned = proof._replace(basis=(proof.basis.reshape(-1, 2) @ turn).ravel(), planes=planes)
    assert do.verify(replace(certificate, multipliers=Multipliers(parameters=turned)))


@pytest.mark.slow
@pytest.mark.parametrize("seed", [4, 5])
def test_rows_that_differ_only_by_rounding_prove_no_constraint(seed):
    """A penalty among the features makes the span's rows all but dependent, and a cone solver exploits that."""
    random = np.random.default_rng(seed)
    rows, means = random.dirichlet(np.ones(3), (3, 3)), random.uniform(0.05, 0.95, (3, 3))
    means[1, 2] = -1e8
    mdp = do.MDP(rows, means, reward_model=do.Gaussian(0.3))
    hidden = random.normal(size=(3, 3, 2)) * ~do.plan(mdp).optimal[..., None]
    same = do.Convex(lambda P, R: [R - means.ravel() == hidden.reshape(9, 2) @ cp.Variable(2)])
    certificate = do.regret_constant(mdp, do.LinearRewards(np.dstack([means, hidden]))).certificate()
    assert certificate.upper >= do.regret_constant(mdp, same).lower or not do.verify(certificate)


def test_rates_on_two_cycles_that_never_meet_need_a_flow_that_links_them():
    next_states = [[0, 1], [2, 0], [1, 3], [4, 0], [3, 0]]
    means = np.array([[0.6, 0.1], [0.3, 0.1], [0.3, 0.1], [0.3, 0.1], [0.3, 0.1]])
    mdp = do.MDP(np.eye(5)[next_states], means)
    others = [mdp.replace(rewards=means + 0.65 * np.outer(np.arange(5) == state, [1, 0])) for state in (1, 3)]
    certificate = do.regret_constant(mdp, do.Candidates([mdp, *others])).certificate()
    rates = np.zeros((5, 2))
    rates[1:, 0] = certificate.rates[1:, 0].max()
    apart = replace(certificate, rates=rates, upper=1.001 * certificate.upper, multipliers=Multipliers())
    assert "trips unpaid" in str(do.verify(apart))
    assert do.verify(replace(apart, multipliers=None))
    assert "negative" in str(do.verify(replace(apart, multipliers=Multipliers(links=np.append(-1.0, np.ones(8))))))


def in_cone(cone, random):
    """A random point of the cone's edge, from its definition."""
    x, y = random.normal(size=2)
    if cone.kind == "soc":
        return np.array([np.hypot(x, y), x, y])
    if cone.kind == "exp":
        return np.array([3 * x**3, 1, np.exp(min(3 * x**3, 300))])
    if cone.kind == "power":
        return np.array([np.exp(2 * x), 1, np.sign(y) * np.exp(2 * x * cone.parameter)])
    return np.array([x * x, np.sqrt(2) * x * y, y * y])


@pytest.mark.parametrize("cone", [Cone("soc"), Cone("exp"), Cone("power", 0.3), Cone("psd", 2)], ids=str)
def test_a_dual_cone_holds_just_what_is_positive_on_its_cone(cone):
    random = np.random.default_rng(0)
    points = np.array([in_cone(cone, random) for _ in range(3000)])
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    region = replace(do.Region.linear(sparse.csr_array((3, 1)), 0), cones=(cone,))
    verdicts = []
    for multipliers in random.normal(size=(200, 3)):
        least = (points @ multipliers).min()
        try:
            sizes_in_dual_cones(region, multipliers)
            verdicts.append(True)
        except Damaged:
            verdicts.append(False)
        assert least >= 0 if verdicts[-1] else least < 0.05
    assert 0 < sum(verdicts) < len(verdicts)


def test_damaged_multipliers_give_our_errors(tmp_path):
    path = tmp_path / "k.json"
    too_cheap(certificate_for("lazy-rows")).save(path)
    document = json.loads(path.read_text())
    first, *others = document["multipliers"]["rows"]
    for key in first:
        for junk in (None, "x", [], [[]], {}, -1, 10**30, 1.5, [1, [2]], [10**9]):
            path.write_text(json.dumps(document | {"multipliers": {"rows": [first | {key: junk}, *others]}}))
            try:
                assert not do.verify(path)
            except do.InputError:
                continue


@pytest.mark.parametrize("field", ["gain", "heights", "gaps"])
def test_a_wrong_plan_is_found_out(field, monkeypatch):
    certificate = do.regret_constant(do.generators.random_mdp(3, 2, seed=0)).certificate()
    solved = do.plan(certificate.mdp)
    monkeypatch.setattr(terms, "plan", lambda *_, **__: replace(solved, **{field: getattr(solved, field) * (1 + 1e-9)}))
    assert "Bellman equation" in do.verify(certificate).failures[0]
