"""Certificates whose witnesses are held, stored and checked by their non-zeros."""

import json
import pickle
import tracemalloc
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from scipy.special import rel_entr

import del_opt as do
from del_opt.constants.proofs.known_parts import Changes, distances_outside
from del_opt.constants.proofs.witnesses import sound_single_lifts
from del_opt.constants.vetting import lift_flaw, restated

pytestmark = pytest.mark.filterwarnings("ignore::del_opt.DelOptWarning")


def ring(n_states, side_room=False, **options):
    """Each of 3 actions leads on, or to two random states. The last state can be left to one poor action."""
    random = np.random.default_rng(0)
    size = n_states - side_room
    pairs = np.arange(3 * n_states)
    ends = np.column_stack([(pairs // 3 + 1) % size, random.integers(size, size=(len(pairs), 2))])
    means = random.uniform(0.1, 0.9, (n_states, 3))
    if side_room:
        ends[0, 1] = size
        means[0] = [0.001, 0.9, 0.9]
        means[-1] /= 10
    chances = random.dirichlet([2, 2, 2], len(pairs))
    return do.MDP(sparse.csr_array((chances.ravel(), (pairs.repeat(3), ends.ravel()))), means, **options)


@pytest.fixture(scope="module")
def document(tmp_path_factory):
    path = tmp_path_factory.mktemp("sparse") / "certificate.json"
    do.regret_constant(ring(300)).certificate().save(path)
    return json.loads(path.read_text())


def verified(document, folder, structure=None):
    (folder / "changed.json").write_text(json.dumps(document))
    return do.verify(folder / "changed.json", structure)


def test_the_file_and_the_memory_follow_the_non_zeros(tmp_path):
    mdp = ring(800)
    found = do.regret_constant(mdp, do.KnownSupport())
    tracemalloc.start()
    found.certificate().save(tmp_path / "certificate.json")
    verdict = do.verify(tmp_path / "certificate.json")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert verdict
    assert (tmp_path / "certificate.json").stat().st_size < 100 * mdp.kernel.nnz
    assert peak < 700 * mdp.kernel.nnz  # Dense witnesses alone would take twice that.


def test_plain_arithmetic_on_the_file_gives_its_lower_end(document):
    mdp = ring(300)
    solved = do.plan(mdp)
    table = document["witnesses"]
    pairs = np.array(table["pairs"])
    places = (np.arange(len(pairs)).repeat(table["counts"]), table["next_states"])
    rows = sparse.csr_array((table["probabilities"], places), shape=(len(pairs), 300)).toarray()
    means = np.array(table["means"])
    old_means = mdp.rewards.ravel()[pairs]
    of_rewards = rel_entr(old_means, means) + rel_entr(1 - old_means, 1 - means)
    divergences = rel_entr(mdp.kernel[pairs].toarray(), rows).sum(axis=1) + of_rewards
    assert document["version"] == 6
    assert (means + rows @ solved.bias > solved.gain + solved.bias[pairs // 3] - 1e-14).all()
    assert table["weights"] * divergences == pytest.approx(solved.gaps.ravel()[pairs], rel=1e-5)
    assert sum(table["weights"]) == pytest.approx(do.regret_constant(mdp).value, rel=1e-7)


@pytest.mark.parametrize("options", [{}, {"reward_model": do.Joint(0, 1)}, {"reward_model": do.Gaussian(0.5)}])
def test_a_certificate_comes_back_whole(options, tmp_path):
    mdp = ring(300, **options)
    found = do.regret_constant(mdp)
    certificate = found.certificate()
    certificate.save(tmp_path / "certificate.json")
    loaded = do.Certificate.load(tmp_path / "certificate.json")
    assert do.verify(loaded)
    assert loaded.mdp == mdp
    assert isinstance(loaded.witnesses, tuple)
    assert certificate.lower == pytest.approx(found.lower, rel=1e-7)
    for at in (0, -1):
        mine, theirs = certificate.witnesses[at], pickle.loads(pickle.dumps(loaded.witnesses[at]))
        assert (mine.lifted, mine.weight) == (theirs.lifted, theirs.weight)
        assert np.array_equal(mine.rows, theirs.sparse_rows.toarray())
        assert do.plan(theirs.to_mdp(mdp)).policy[mine.lifted // 3] == mine.lifted % 3


@pytest.mark.parametrize(
    ("column", "change", "reason"),
    [
        ("weights", lambda weight: 1.01 * weight, "not feasible"),
        ("weights", lambda weight: -weight, "negative"),
        ("means", lambda mean: mean - 1e-6, "does not pass"),
        ("means", lambda mean: 1.5, "out of range"),
        ("probabilities", lambda chance: chance + 1e-9, "not a probability law"),
        ("lifted", lambda pair: pair + 3, "proves nothing"),
    ],
)
def test_one_wrong_entry_of_the_table_is_found(document, column, change, reason, tmp_path):
    changed = deepcopy(document)
    changed["witnesses"][column][7] = change(changed["witnesses"][column][7])
    assert reason in str(verified(changed, tmp_path).failures)


def test_a_table_is_checked_against_the_structure(document, tmp_path):
    assert verified(document, tmp_path)
    assert "outside the structure" in verified(document, tmp_path, do.KnownRewards()).failures[0]


def test_a_damaged_table_gives_our_errors(document, tmp_path):
    for holder in ("witnesses", "moves"):
        for at, key in enumerate(document["witnesses"] if holder == "witnesses" else document["model"]["moves"]):
            changed = document | {"witnesses": dict(document["witnesses"]), "model": deepcopy(document["model"])}
            columns = changed["witnesses"] if holder == "witnesses" else changed["model"]["moves"]
            columns[key] = [None, "x", [1], [[1]], [-1]][at % 5]
            with pytest.raises(do.InputError, match=holder):
                verified(changed, tmp_path)


def test_the_doors_of_a_large_mdp_need_no_policy(tmp_path):
    mdp = ring(300, side_room=True)
    found = do.regret_constant(mdp, tol=0.5)
    certificate = found.certificate()
    certificate.save(tmp_path / "certificate.json")
    loaded = do.Certificate.load(tmp_path / "certificate.json")
    assert loaded.flow is not None
    assert do.verify(loaded)
    assert loaded.lower == pytest.approx(found.lower, rel=1e-6)
    door, *others = sorted(loaded.witnesses, key=lambda each: each.policy is not None)
    assert door.policy is None
    short = replace(door, means=door.means - 1e-4)
    assert "witness 0 proves nothing" in do.verify(replace(loaded, witnesses=(short, *others))).failures[0]


def tied_model():
    mdp = do.generators.random_mdp(4, 3, successors=2, seed=1)
    labels = np.arange(12)
    worst = np.argsort(do.plan(mdp).gaps, axis=None)[-2:]
    labels[worst[0]] = worst[1]
    return do.MDP(mdp.kernel[labels], mdp.rewards.ravel()[labels].reshape(4, 3)), do.Tied(labels.reshape(4, 3))


MDP, TIED = tied_model()
MASK = (MDP.kernel.toarray() > 0).reshape(4, 3, 4) | (np.arange(4) == 0)
STRUCTURES = [None, do.KnownTransitions(), do.KnownSupport() & TIED, do.Support(MASK), TIED]


def damaged(witness, random):
    rows, means, pairs = witness.rows.copy(), witness.means.copy(), witness.pairs.copy()
    at = random.integers(len(pairs))
    match random.integers(6):
        case 0:
            means[at] += random.choice([-1e-3, 1e-3])
        case 1:
            rows[at] = 0.99 * rows[at] + 0.01 * np.eye(len(rows[at]))[random.integers(len(rows[at]))]
        case 2:
            pairs[at] = random.integers(12)
        case 3 if len(pairs) > 1:
            return replace(witness, pairs=pairs[1:], rows=rows[1:], means=means[1:])
        case 4:
            return replace(witness, pairs=pairs.repeat(2), rows=rows.repeat(2, axis=0), means=means.repeat(2))
    return replace(witness, pairs=pairs, rows=rows, means=means)


@pytest.mark.parametrize("structure", STRUCTURES, ids=str)
def test_a_table_passes_just_what_passes_alone(structure):
    random = np.random.default_rng(0)
    found = do.regret_constant(MDP, structure, "partial")
    question = found.programme.question
    witnesses = [damaged(each, random) for each in found.certificate().witnesses for _ in range(10)]
    alone = [not lift_flaw(question, each) for each in witnesses]
    assert sound_single_lifts(restated(question).setting, witnesses).tolist() == alone
    assert 0 < sum(alone) < len(alone)


@pytest.mark.parametrize("structure", [None, TIED, do.KnownSupport()], ids=str)
def test_shared_stages_are_checked_from_the_changed_rows(structure):
    random = np.random.default_rng(0)
    found = do.regret_constant(do.Episodic(MDP, horizon=3, start=[0.25] * 4, stationary=True), structure, tol=0.5)
    question = found.programme.question
    verdicts = []
    for each in (damaged(each, random) for each in found.witnesses for _ in range(8)):
        if len(set(each.pairs)) == len(each.pairs):
            changes = Changes(np.zeros(len(each.pairs), int), each.pairs, each.sparse_rows, each.means)
            verdicts.append(question.structure.violation(found.mdp, *each.arrays(found.mdp)) < 1e-12)
            assert (distances_outside(restated(question).setting, changes, 1)[0] < 1e-12) == verdicts[-1]
    assert 0 < sum(verdicts) < len(verdicts)
