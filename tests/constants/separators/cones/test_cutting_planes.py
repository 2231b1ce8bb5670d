from itertools import islice, product

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.special import rel_entr

import del_opt as do
from benchmarks.baselines import lipschitz_constraints, plain_cutting_planes
from del_opt.constants.separators.cones.separator import ConeSeparator
from del_opt.solvers import conic
from tests.reference_cases import EXPECTED, case, having, lipschitz

bandit, NO_CONSTRAINTS = do.generators.bandit, do.Convex(lambda P, R: [])
NOISY = "two_cluster_noisy_8"


def kl(p, q):
    return rel_entr(p, q) + rel_entr(1 - p, 1 - q)


def assert_holds(found, low, high=None, *, slack=1e-9, tol=1e-4):
    """The bracket is closed, meets [low, high], and its certificate verifies."""
    assert found.status is do.Status.SOLVED
    assert found.lower <= (low if high is None else high) * (1 + slack)
    assert found.value >= low * (1 - slack)
    assert found.value - found.lower <= tol * found.lower
    verdict = do.verify(found.certificate())
    assert verdict, str(verdict)


@pytest.mark.many_cases
@pytest.mark.parametrize("name", having("lipschitz_exact_between"))
def test_reference_lipschitz_brackets(name):
    found = do.regret_constant(case(name), lipschitz(name))
    assert_holds(found, *EXPECTED[name]["lipschitz_exact_between"], slack=1e-5)


@pytest.mark.parametrize("name", having("tied_exact_between"))
def test_reference_tied_brackets(name):
    tied = do.Tied(EXPECTED[name]["tied"])
    for structure in (tied, tied & NO_CONSTRAINTS)[: 1 + (case(name).n_states <= 8)]:
        assert_holds(do.regret_constant(case(name), structure), *EXPECTED[name]["tied_exact_between"], slack=1e-5)


@pytest.mark.parametrize("backend", ["pyomo", "cvxpy"])
def test_the_master_takes_every_back_end(backend):
    found = do.regret_constant(case(NOISY), lipschitz(NOISY), backend=backend)
    assert_holds(found, *EXPECTED[NOISY]["lipschitz_exact_between"], slack=1e-5)
    assert found.programme.solve(found.programme.to_pyomo()).value == pytest.approx(found.lower)


@pytest.mark.many_cases
@pytest.mark.parametrize("name", ["bandit_close", "two_cluster_4", "tie", "river_swim_6", "periodic_ring", "side_room"])
@pytest.mark.parametrize("known", [do.Unstructured(), do.KnownRewards(), do.KnownTransitions(), do.KnownSupport()])
def test_no_constraints_give_the_closed_form(name, known):
    for model in (do.Bernoulli(), do.Gaussian(0.5)):
        mdp = case(name, reward_model=model)
        assert_holds(do.regret_constant(mdp, known & NO_CONSTRAINTS), do.regret_constant(mdp, known).value)


@pytest.mark.parametrize("gap", [1e-3, 1e-4, 1e-5])
def test_small_gaps_keep_their_digits(gap):
    mdp = do.generators.random_mdp(4, 3, seed=1)
    gaps = do.plan(mdp).gaps
    mdp = mdp.replace(rewards=mdp.rewards + np.where(gaps == gaps[gaps > 0].min(), gaps - gap, 0))
    assert_holds(do.regret_constant(mdp, NO_CONSTRAINTS, tol=1e-6), do.regret_constant(mdp).value, tol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_lipschitz_bandits(seed):
    rng = np.random.default_rng(seed)
    points = np.sort(rng.uniform(size=9))
    means = 0.5 + 0.4 * np.sin(5 * points + seed)
    others = np.flatnonzero(means < means.max())
    levels = np.maximum(means[others], means.max() - 2 * np.abs(points[others, None] - points[others]))
    expected = linprog(means.max() - means[others], -kl(means[others], levels), -np.ones(8)).fun
    assert_holds(do.regret_constant(bandit(means), do.Lipschitz([0], points, L=2)), expected, slack=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("means", [[0.1, 0.3, 0.5, 0.8, 0.6, 0.2], [0.9, 0.5, 0.4, 0.1], [0.2, 0.2, 0.5, 0.7]])
def test_only_the_peaks_neighbours_count(means):
    best = int(np.argmax(means))
    near = np.array([means[arm] for arm in (best - 1, best + 1) if 0 <= arm < len(means)])
    gaps = max(means) - near
    assert_holds(do.regret_constant(bandit(means), do.Unimodal()), (gaps / kl(near, max(means))).sum())
    assert_holds(do.regret_constant(bandit(means, reward_model=do.Gaussian(2)), do.Unimodal()), (8 / gaps).sum())


@pytest.mark.parametrize(("arms", "dimension"), [(4, 2), (8, 3), (12, 4)])
def test_gaussian_linear_bandits(arms, dimension):
    """Lattimore and Szepesvári's programme, on the directions that the best arm does not reveal."""
    rng = np.random.default_rng(arms)
    features = rng.normal(size=(arms, dimension))
    means = features @ rng.normal(size=dimension)
    others, hidden = means < means.max(), np.linalg.svd(features[[means.argmax()]])[2][1:]
    vectors, gaps, rates = features[others] @ hidden.T, means.max() - means[others], cp.Variable(arms - 1, nonneg=True)
    design = vectors.T @ cp.diag(rates) @ vectors
    rows = [cp.matrix_frac(vector, design) <= gap**2 / 2 for vector, gap in zip(vectors, gaps, strict=True)]
    expected = cp.Problem(cp.Minimize(gaps @ rates), rows).solve(cp.CLARABEL)
    found = do.regret_constant(bandit(means, reward_model=do.Gaussian(1)), do.LinearRewards(features))
    assert_holds(found, expected, slack=1e-5)


def mixture(seed):
    rng = np.random.default_rng(seed)
    kernels, features = rng.dirichlet(np.ones(3), (8, 3, 3)), rng.dirichlet(np.ones(5), (3, 3))
    mdp = do.MDP(np.tensordot(rng.dirichlet(np.ones(8)), kernels, 1), features @ rng.uniform(size=5))

    def written(P, R):
        return [
            cp.vec(P, order="C") == kernels.reshape(8, -1).T @ cp.Variable(8),
            features.reshape(9, 5) @ cp.Variable(5) == R,
        ]

    return mdp, do.LinearMixture(kernels) & do.LinearRewards(features), [written]


def holder(seed, model=None):
    mdp = do.generators.smooth_random_mdp(4, 3, roughness=0.4, seed=seed).replace(reward_model=model)
    points, exponents = (np.linspace(0, 1, 4), np.linspace(0, 1, 3)), {"alpha": 0.7, "alpha_action": 1.5}
    least = do.least_lipschitz_constants(mdp, *points, **exponents)
    constants = 1.1 * np.array(
        [[least.L_transition, least.L_transition_action], [least.L_reward, least.L_reward_action]]
    )
    structure = do.Lipschitz(
        *points, *constants[0], **exponents, L_reward=constants[1, 0], L_reward_action=constants[1, 1]
    )
    grid = np.array(list(product(*points)))
    apart = np.abs(grid[:, None] - grid) ** [0.7, 1.5]
    return mdp, structure, [lipschitz_constraints(apart @ constants[0], apart @ constants[1])]


def gaussian_holder(seed):
    return holder(seed, do.Gaussian(0.5))


def cones(seed):
    mdp = do.generators.random_mdp(3, 2, seed=seed)
    rows, means = mdp.dense_kernel(), mdp.rewards.ravel()

    def written(P, R):
        return [
            cp.norm(R - means) <= 0.25,
            cp.sum(R) <= means.sum() + 0.05,
            cp.sum(cp.entr(P)) >= -(rows * np.log(rows)).sum() - 0.3,
            cp.sigma_max(P - rows) <= 0.5,
            cp.sum(cp.power(R, 1.7, approx=False)) <= (means**1.7).sum() + 0.1,
        ]

    return mdp, do.Convex(written), [written]


def unimodal_lipschitz(seed):
    mdp = do.generators.random_mdp(2, 3, seed=seed)
    mdp = mdp.replace(rewards=np.sort(mdp.rewards, axis=1))
    least = do.least_lipschitz_constants(mdp, [0, 1], [0, 1, 2])
    structure = do.Lipschitz([0, 1], [0, 1, 2], 1.2 * least.L, 1.2 * least.L_action)
    smooth = lipschitz_constraints(structure.distances(2, 3).rewards)

    def part(peaks):
        signs = np.where(np.arange(2) < np.array(peaks)[:, None], 1, -1)
        return lambda P, R: [*smooth(P, R), cp.multiply(signs, cp.diff(cp.reshape(R, (2, 3), order="C"), axis=1)) >= 0]

    return mdp, structure & do.Unimodal(), [part(peaks) for peaks in product(range(3), repeat=2)]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("family", [mixture, holder, gaussian_holder, cones, unimodal_lipschitz])
def test_against_plain_cutting_planes(family, seed):
    mdp, structure, parts = family(seed)
    sigma = getattr(mdp.reward_model, "sigma", None)
    expected = plain_cutting_planes(mdp.dense_kernel(), mdp.rewards.ravel(), do.plan(mdp), parts, 1e-3, sigma)
    assert 0 < expected[1] < 0.9999 * do.regret_constant(mdp).value
    assert_holds(do.regret_constant(mdp, structure), *expected, slack=1e-4)
    if len(parts) == 1:
        assert_holds(do.regret_constant(mdp, do.Convex(parts[0])), *expected, slack=1e-4)


@pytest.mark.many_cases
@pytest.mark.parametrize("seed", range(3))
def test_more_structure_never_raises_k(seed):
    mdp, structure, _ = holder(seed)
    before = do.regret_constant(mdp)
    capped = do.Convex(lambda P, R: [cp.sum(R) <= mdp.rewards.sum()])
    for known in (structure, structure & capped, structure & capped & do.KnownTransitions()):
        found = do.regret_constant(mdp, known)
        assert found.lower <= before.upper
        before = found
    assert do.regret_constant(mdp, known & do.KnownRewards()).upper == 0


def test_candidates():
    truth, others = [0.9, 0.5, 0.4], [[0.9, 0.95, 0.4], [0.9, 0.6, 0.92], [0.8, 0.5, 0.99], [0.9, 0.7, 0.1]]
    found = do.regret_constant(bandit(truth), do.Candidates([bandit(means) for means in (truth, *others)]))
    assert_holds(found, linprog([0.4, 0.5], -kl(np.array(truth), np.array(others[:2]))[:, 1:], [-1, -1]).fun)
    assert found.confusing_model(0, 2) == bandit(others[1])
    assert do.regret_constant(bandit(truth), do.Candidates([bandit(truth), bandit(others[2])])).upper == 0


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_both_sides_of_the_jump(scale):
    mdp = case("bandit_3")
    assert_holds(do.regret_constant(mdp, do.Convex(lambda P, R: [scale * R <= scale * 0.9])), 0)
    just_above = do.Convex(lambda P, R: [scale * R <= scale * (0.9 + 5e-8)])
    assert_holds(do.regret_constant(mdp, just_above), do.regret_constant(mdp).value)


@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_squares_at_any_scale(scale):
    def constant(scale):
        mdp = do.generators.random_mdp(4, 3, seed=2)
        mdp = mdp.replace(rewards=scale * mdp.rewards, reward_model=do.Gaussian(scale))
        return do.regret_constant(mdp, do.Convex(lambda P, R: [cp.sum_squares(R) <= 1.02 * (mdp.rewards**2).sum()]))

    expected = constant(1)
    assert_holds(constant(scale), scale * expected.lower, scale * expected.upper)


@pytest.mark.parametrize("seed", range(3))
def test_probabilities_near_zero(seed):
    rng = np.random.default_rng(seed)
    mdp = do.MDP(rng.dirichlet(np.full(5, 0.1), (5, 3)), rng.uniform(size=(5, 3)))
    assert mdp.kernel.data.min() < 1e-12
    assert_holds(do.regret_constant(mdp, NO_CONSTRAINTS), do.regret_constant(mdp).value)


def test_a_part_that_needs_a_certain_reward_is_not_confusing():
    """Beside an optimal action that always pays 1, the rewards can only fall away."""
    mdp = do.generators.random_mdp(2, 4, seed=1).replace(rewards=[[0.1, 0.3, 0.4, 1.0], [0.1, 0.2, 0.3, 0.3]])
    assert do.plan(mdp).policy[0] == 3
    rising = do.Convex(lambda P, R: [cp.diff(R[:4]) >= 0])
    expected = do.regret_constant(mdp, do.Unimodal() & rising)
    assert_holds(do.regret_constant(mdp, do.Unimodal()), expected.lower, expected.upper)


def test_a_jump_that_cannot_be_decided_widens_the_bracket():
    with pytest.warns(do.DelOptWarning, match="upper end only"):
        found = do.regret_constant(case("bandit_3"), do.Convex(lambda P, R: [cp.square(R) <= 0.81]))
    assert (found.status, found.kind, found.lower) == (do.Status.STALLED, do.Kind.UPPER_ESTIMATE, 0)
    assert found.upper == pytest.approx(EXPECTED["bandit_3"]["unstructured_exact"])


def assert_open_but_right(found, status):
    low, high = EXPECTED[NOISY]["lipschitz_exact_between"]
    assert (found.status, found.kind) == (status, do.Kind.UPPER_ESTIMATE)
    assert found.lower <= high
    assert low * (1 - 1e-5) <= found.upper < np.inf
    assert do.verify(found.certificate())


def test_time_limit():
    assert_open_but_right(do.regret_constant(case(NOISY), lipschitz(NOISY), time_limit=0), do.Status.TIME_LIMIT)


def test_ctrl_c_keeps_the_bracket(monkeypatch):
    real = ConeSeparator._solved

    def interrupted(*arguments):
        yield from islice(real(*arguments), 3)
        raise KeyboardInterrupt

    monkeypatch.setattr(ConeSeparator, "_solved", interrupted)
    found = do.regret_constant(case(NOISY), lipschitz(NOISY))
    assert_open_but_right(found, do.Status.INTERRUPTED)
    assert found.lower > 0


@pytest.mark.many_cases
@pytest.mark.filterwarnings("ignore::del_opt.DelOptWarning")
@pytest.mark.parametrize("noise", [1e-7, 1e-3, 0.3, None])
def test_a_lying_cone_solver_cannot_make_the_bracket_wrong(monkeypatch, noise):
    real, rng = conic.solve, np.random.default_rng(0)

    def lying(problem, budget, **options):
        values, duals, residuals = real(problem, budget, **options)
        if noise is None or values is None:
            return conic.Solution(None, duals, residuals)
        return conic.Solution(*(each * rng.lognormal(0, noise, len(each)) for each in (values, duals)), 0 * residuals)

    monkeypatch.setattr(conic, "solve", lying)
    found = do.regret_constant(case("two_cluster_4"), lipschitz("two_cluster_4"))
    low, high = EXPECTED["two_cluster_4"]["lipschitz_exact_between"]
    assert found.lower <= high
    assert found.upper >= low * (1 - 1e-5)


def test_witnesses_change_the_optimal_policy():
    mdp, structure = case(NOISY), lipschitz(NOISY)
    found = do.regret_constant(mdp, structure)
    assert sum(witness.weight for witness in found.witnesses) == pytest.approx(found.lower)
    for model in [witness.to_mdp(mdp) for witness in found.witnesses] + [found.confusing_model(1, 0)]:
        structure.check(model)
        assert do.plan(model).gain > found.plan.gain


def test_progress_is_shown(capsys):
    do.regret_constant(case(NOISY), lipschitz(NOISY), progress=True)
    assert "<= K <=" in capsys.readouterr().err


def test_a_large_problem_is_refused_with_a_cheaper_method():
    with do.limits(cone_pairs=10), pytest.raises(do.LimitError, match="envelope"):
        do.regret_constant(case(NOISY), lipschitz(NOISY))
