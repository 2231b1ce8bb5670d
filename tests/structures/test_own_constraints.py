"""Subclasses and `Convex` mean all that they say."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from scipy.special import rel_entr

import del_opt as do

bandit = do.generators.bandit
ARMS = bandit([0.4, 0.5, 0.6])
ONLY_THE_SECOND = 0.1 / (rel_entr(0.5, 0.6) + rel_entr(0.5, 0.4))  # 4.8993: the first arm cannot reach 0.6
BOTH = ONLY_THE_SECOND + 0.2 / (rel_entr(0.4, 0.6) + rel_entr(0.6, 0.4))
PARENTS = {
    do.Structure: (),
    do.Unstructured: (),
    do.KnownTransitions: (),
    do.KnownSupport: (),
    do.Unimodal: (),
    do.Tied: ([[0, 1, 2]],),
    do.Lipschitz: ([0], [0, 1, 2]),
    do.LinearRewards: (np.eye(3),),
    do.Convex: (lambda P, R: [R <= 0.9],),
}


def capped(parent, hook, cap):
    def region(self, mdp):
        return do.Region.linear(sparse.csr_array([[0, 0, 0, 1.0, 0, 0]]), do.Region.AT_MOST, cap)

    def cvxpy_constraints(self, mdp, rows, means):
        return [means[0] <= cap]

    return type("Capped", (parent,), {hook: locals()[hook]})


def assert_is(found, expected):
    assert found.status is do.Status.SOLVED
    assert found.lower * (1 - 1e-9) <= expected <= found.upper * (1 + 1e-9)
    assert do.verify(found.certificate())


@pytest.mark.many_cases
@pytest.mark.parametrize("hook", ["region", "cvxpy_constraints"])
@pytest.mark.parametrize("parent", PARENTS)
def test_a_subclass_keeps_its_constraints(parent, hook):
    structure = capped(parent, hook, 0.55)(*PARENTS[parent])
    found = do.regret_constant(ARMS, structure)
    assert_is(found, ONLY_THE_SECOND)
    assert found.structure is structure
    assert_is(do.regret_constant(ARMS, structure & do.KnownSupport()), ONLY_THE_SECOND)
    assert do.nearest_model_programme(ARMS, structure, 0, 0).to_cvxpy().solve(cp.CLARABEL) == np.inf
    with pytest.raises(do.StructureError):
        do.regret_constant(ARMS, capped(parent, hook, 0.3)(*PARENTS[parent]))
    with pytest.raises(do.MethodError):
        do.gradient(ARMS, structure)


@pytest.mark.parametrize("hook", ["region", "cvxpy_constraints"])
def test_a_subclass_keeps_what_it_inherits(hook):
    assert do.regret_constant(ARMS, capped(do.KnownRewards, hook, 0.9)()).upper == 0
    second_follows_the_best = capped(do.LinearRewards, hook, 0.9)([[1, 0], [0, 5], [0, 6]])
    assert_is(do.regret_constant(ARMS, second_follows_the_best), BOTH - ONLY_THE_SECOND)
    listed = capped(do.Candidates, hook, 0.55)([ARMS, bandit([0.7, 0.5, 0.6])])
    assert do.regret_constant(ARMS, listed).upper == 0


class Cap:
    def region(self, mdp):
        return do.Region.linear(sparse.csr_array([[0, 0, 0, 1.0, 0, 0]]), do.Region.AT_MOST, 0.55)


def assigned_to_the_class():
    kind = type("Late", (do.Unstructured,), {})
    kind.region = Cap.region
    return kind()


def assigned_to_the_object():
    structure = type("Late", (do.Unstructured,), {})()
    structure.region = Cap().region
    return structure


@pytest.mark.parametrize(
    "make",
    [
        type("Mixed", (Cap, do.Unstructured), {}),
        type("Grandchild", (capped(do.Unstructured, "region", 0.55),), {}),
        type("TwoParents", (do.KnownTransitions, capped(do.Structure, "region", 0.55)), {}),
        assigned_to_the_class,
        assigned_to_the_object,
    ],
)
def test_a_hook_counts_wherever_it_comes_from(make):
    assert_is(do.regret_constant(ARMS, make()), ONLY_THE_SECOND)


def test_a_subclass_with_only_a_membership_test_does_not_get_the_closed_form():
    class Tested(do.Unstructured):
        def violation(self, mdp, rows, means):
            return max(means[0] - 0.55, 0)

    with pytest.warns(do.DelOptWarning, match="stalled"):
        found = do.regret_constant(ARMS, Tested())
    assert found.lower <= ONLY_THE_SECOND * (1 + 1e-9) <= found.upper


def test_a_subclass_that_adds_nothing_keeps_the_closed_form():
    found = do.regret_constant(ARMS, type("Renamed", (do.Unstructured,), {})())
    assert found.value == pytest.approx(BOTH, rel=1e-12)


def test_the_agent_and_compare_see_a_subclass():
    structure = capped(do.Unstructured, "region", 0.55)()
    assert do.Oracle(structure).knowledge.checked_route(ARMS.available, ARMS.reward_model).fits_estimates
    table = do.compare(ARMS, structure, "exact")
    assert table.value.tolist() == pytest.approx([BOTH, ONLY_THE_SECOND], rel=1e-4)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (lambda R: R <= np.array([0.55, np.inf, np.inf]), ONLY_THE_SECOND),  # noqa: SIM300
        (lambda R: cp.abs(R) <= np.array([0.55, np.inf, 1]), ONLY_THE_SECOND),
        (lambda R: -np.inf <= R, BOTH),
        (lambda R: cp.ExpCone(R[0] + R[1], cp.Constant(1.0), cp.Constant(20.0)), BOTH),
        (lambda R: cp.ExpCone(R[0], cp.Constant(1.0), cp.Constant(np.exp(0.55))), ONLY_THE_SECOND),
        (lambda R: cp.PowCone3D(cp.Constant(0.55), cp.Constant(0.55), R[0], 0.3), ONLY_THE_SECOND),
        (lambda R: cp.SOC(cp.Constant(0.55), R[:1]), ONLY_THE_SECOND),
        (lambda R: cp.bmat([[0.55, R[0]], [R[0], 0.55]]) >> 0, ONLY_THE_SECOND),
        (lambda R: cp.bmat([[cp.Variable(bounds=[0, 0.55]), R[0]], [R[0], 0.55]]) >> 0, ONLY_THE_SECOND),
        (lambda R: cp.exp(R[0]) <= cp.Variable(bounds=[0, np.exp(0.55)]), ONLY_THE_SECOND),
        # Only the domains bind.
        (lambda R: cp.power(0.55 - R[0], 3) <= 0.5, ONLY_THE_SECOND),
        (lambda R: cp.power(0.55 - R[0], 1.5) <= 0.5, ONLY_THE_SECOND),
        (lambda R: cp.sqrt(0.55 - R[0]) >= -1, ONLY_THE_SECOND),
    ],
)
def test_convex_constraints(rule, expected):
    assert_is(do.regret_constant(ARMS, do.Convex(lambda P, R: [rule(R)])), expected)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda R: cp.power(R[0] - R[1], 3) <= 0.5, "the domain of an atom"),
        (lambda R: cp.inv_pos(R[0] - R[1]) <= 5, "the domain of an atom"),
        (lambda R: cp.power(R[0] - R[1], 3) <= cp.Variable(), "the domain of an atom"),
        (lambda R: cp.ExpCone(R[0], cp.Constant(1.0), cp.Constant(1.4)), "breaks constraint 0"),
        (lambda R: cp.FiniteSet(R[:2], [0.4, 0.5, 0.7]), "not convex"),
        (lambda R: R[0] <= cp.Variable(boolean=True), "not convex"),
        (lambda R: -np.inf >= R, "breaks constraint 0"),
    ],
)
def test_convex_refusals(rule, message):
    with pytest.raises(do.StructureError, match=message):
        do.regret_constant(ARMS, do.Convex(lambda P, R: [rule(R)]))


@pytest.mark.parametrize(
    "rule",
    [
        lambda P, never: cp.multiply(P, never) == 0,
        lambda P, never: cp.multiply(never, P) <= 0,
        lambda P, never: P[never] == 0,
        lambda P, never: cp.sum(cp.multiply(P, never)) == 0,
        lambda P, never: (~never).astype(float) >= P,
        lambda P, never: np.where(never, 0, np.inf) >= P,
        lambda P, never: cp.sum(cp.multiply(P, ~never), axis=1) == 1,
    ],
)
@pytest.mark.parametrize("seed", [3, 4])
def test_a_support_written_with_a_mask(rule, seed):
    mdp = do.generators.random_mdp(4, 2, successors=2, seed=seed)
    structure = do.Convex(lambda P, R: [rule(P, mdp.dense_kernel() == 0)])
    assert_is(do.regret_constant(mdp, structure), do.regret_constant(mdp, do.KnownSupport()).value)


@pytest.mark.parametrize(
    ("options", "least"),
    [
        ({"symmetric": True}, 1 + 3 + 3 + 4),
        ({"diag": True}, 1 + 4),
        ({"nonneg": True}, 1 + 3 + 4),
        ({"bounds": [2, 9]}, 11),
    ],
)
def test_solve_takes_variables_with_attributes(options, least):
    programme = do.linear_programme(do.generators.two_cluster(4, noisy=True))
    plain, extra = programme.to_cvxpy(), cp.Variable((2, 2), **options)
    floor = np.array([[1, 0 if "diag" in options else 3], [-2, 4]])
    problem = cp.Problem(cp.Minimize(cp.sum(extra) + plain.objective.expr), [*plain.constraints, extra >= floor])
    assert programme.solve(problem).value == pytest.approx(programme.solve().value + least)
    assert extra.value.sum() == pytest.approx(least)


def test_a_saving_is_shown_only_where_it_is_proved():
    mdp, structures = do.generators.two_cluster(8, noisy=True), do.generators.two_cluster_structures(8)
    table = do.compare(mdp, structures).set_index(["structure", "method"])
    free = table.lower["unstructured", "exact"]
    for method in ("exact", "envelope"):
        assert table.saving["lipschitz", method] == 1 - table.upper["lipschitz", method] / free
    assert np.isnan(table.saving["lipschitz", "pinsker"])
    assert do.compare(mdp, structures, "envelope").saving.tolist() == pytest.approx(
        table.saving[:, "envelope"].tolist()
    )
    leaves = do.MDP([[[1, 0], [0.5, 0.5]], [[1, 0], [0.5, 0.5]]], [[0.6, 0.3], [0.5, 0.2]])
    assert do.compare(leaves, [do.KnownRewards()], "partial").saving.isna().all()
