import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import del_opt as do
from del_opt.files.dicts import mdp_fields, mdp_from_dict, structure_from_dict, structure_to_dict
from del_opt.files.documents import plain
from del_opt.model.mdp import annotated
from tests.reference_cases import EXPECTED, FOLDER, case

MODELS = Path(__file__).parents[2] / "models"
SUFFIXES = [".json", ".npz", ".csv"]
BASE = do.generators.random_mdp(4, 3, seed=1)
P, R = BASE.transitions, BASE.rewards


def random_joint():
    rng = np.random.default_rng(0)
    pairs, chances = np.repeat(np.arange(12), 7), rng.dirichlet(np.ones(7), 12).ravel() * (1 + 1e-9)
    columns = pairs // 3, pairs % 3, rng.integers(4, size=84), chances, rng.integers(-1, 2, size=84) / 3
    return do.MDP.from_outcomes(*columns, n_states=4, n_actions=3, reward_model=do.Joint(-1, 2))


MDPS = {
    "dense": BASE,
    "sparse": do.generators.random_mdp(30, 2, successors=3),
    "gaussian": do.MDP(P, 100 * R - 30, reward_model=do.Gaussian(1 / 3)),
    "range": do.MDP(P, R + 2, reward_model=do.Bernoulli(2, 10 / 3)),
    "joint": random_joint(),
    "dense joint": do.MDP(P, P[::-1], reward_model=do.Joint()),
    "labels": BASE.replace(state_labels=["z", "NA", "01", 'é, "q"; 1.0'], action_labels=[-1, 5, 10]),
    "unavailable": BASE.replace(available=[[0, 1, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], action_labels=list("cba")),
    "float32": do.MDP(P.astype(np.float32), R.astype(np.float32)),
    "declared precision": BASE.replace(precision=1e-4),
    "declared exact": do.MDP(P, R.astype(np.float32), precision=np.finfo(float).eps),
    "notes": annotated(BASE, "One, note.", "Two.", row_error=1e-3),
}
STRUCTURES = {
    "unstructured": do.Unstructured(),
    "known": do.KnownRewards() & do.KnownSupport() & do.KnownTransitions(),
    "hölder": do.Lipschitz(np.eye(4), [0, 1, 3], 3, 2, 0.5, 0.75, L_reward=4, L_reward_action=5),
    "array": do.Lipschitz(state_distances=1 - np.eye(4), action_distances=1 - np.eye(3), L=2) & do.Unimodal(),
    "tied": do.Tied(np.arange(12).reshape(4, 3)),
    "factored": do.Factored([4], np.arange(12).reshape(4, 3, 1)) & do.KnownRewards(),
    "linear": do.LinearRewards(np.stack([R, R**2], axis=2)) & do.LinearMixture([P, P[::-1]]),
    "candidates": do.Candidates([BASE, MDPS["sparse"], MDPS["joint"]]),
}


def assert_same(found, mdp):
    assert found == mdp
    assert np.array_equal(found.available, mdp.available)
    assert (found.precision, found.row_error, found.notes) == (mdp.precision, mdp.row_error, mdp.notes)


def assert_same_structure(found, structure):
    assert type(found) is type(structure)
    for name, value in vars(structure).items():
        if name == "parts":
            for both in zip(found.parts, value, strict=True):
                assert_same_structure(*both)
        else:
            assert np.array_equal(getattr(found, name), value), name


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("name", MDPS)
def test_saving_and_loading_changes_nothing(tmp_path, name, suffix):
    do.save(MDPS[name], tmp_path / f"m{suffix}")
    found = do.load(str(tmp_path / f"m{suffix}"))
    assert_same(found, MDPS[name])
    assert found.is_sparse == (MDPS[name].is_sparse or suffix == ".csv")
    assert do.load_structures(tmp_path / f"m{suffix}") == {}


@pytest.mark.parametrize("suffix", [".json", ".npz"])
def test_every_structure_can_be_carried(tmp_path, suffix):
    do.save(BASE, tmp_path / f"m{suffix}", structures=STRUCTURES)
    found = do.load_structures(tmp_path / f"m{suffix}")
    assert list(found) == list(STRUCTURES)
    for name, structure in STRUCTURES.items():
        assert_same_structure(found[name], structure)


def test_dicts_are_strict_json():
    for mdp in MDPS.values():
        assert_same(mdp_from_dict(json.loads(json.dumps(plain(mdp_fields(mdp)), allow_nan=False))), mdp)
    for structure in STRUCTURES.values():
        text = json.dumps(structure_to_dict(structure), allow_nan=False)
        assert_same_structure(structure_from_dict(json.loads(text)), structure)


class OwnTied(do.Tied):
    pass


@pytest.mark.parametrize(
    ("name", "mdp", "structures", "message"),
    [
        ("m.json", BASE, {"own": do.Convex(lambda P, R: []) & do.Unimodal()}, "Convex cannot be written"),
        ("m.npz", BASE, {"own": OwnTied([[0]])}, "OwnTied cannot be written"),
        ("m.json", BASE, [do.Unimodal()], "dict by name"),
        ("m.csv", BASE, {"unimodal": do.Unimodal()}, "cannot carry structures"),
        ("m.csv", BASE.replace(action_labels=[3, 2, 1]), None, "action labels"),
        ("m.csv", BASE.replace(action_labels=["1", "2", "3"]), None, "action labels"),
        ("m.csv", BASE.replace(action_labels=["a", "b ", "c"]), None, "action labels"),
        ("m.csv", BASE.replace(state_labels=["start", 1, 2, 3]), None, "state labels"),
        ("m.xlsx", BASE, None, "use the suffix"),
    ],
)
def test_what_a_format_cannot_keep_is_refused_and_the_old_file_stays(tmp_path, name, mdp, structures, message):
    (tmp_path / name).write_text("old")
    with pytest.raises(do.InputError, match=message):
        do.save(mdp, tmp_path / name, structures=structures)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_write_that_fails_leaves_the_old_file(tmp_path, monkeypatch, suffix):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    (tmp_path / f"m{suffix}").write_text("old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(do.InputError, match="No space left"):
        do.save(BASE, tmp_path / f"m{suffix}")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_bare_files_load(tmp_path):
    for name in EXPECTED:
        assert do.load(FOLDER / f"{name}.json") == case(name)
    np.savez(tmp_path / "m.npz", transitions=P, rewards=R, action_labels=list("abc"), reward_model="gaussian:2")
    assert do.load(tmp_path / "m.npz") == BASE.replace(action_labels=list("abc"), reward_model=do.Gaussian(2))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_reward_model_can_be_overridden(tmp_path, suffix):
    do.save(MDPS["joint"], tmp_path / f"m{suffix}")
    found = do.load(tmp_path / f"m{suffix}", reward_model=do.Gaussian(2))
    assert (found.reward_model, found.outcomes) == (do.Gaussian(2), None)
    assert np.array_equal(found.rewards, MDPS["joint"].rewards)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ('"reward_modle": "joint"', "unknown key 'reward_modle'; did you mean 'reward_model'"),
        ('"version": 5, "novelty": 1', "version 5 is newer"),
        ('"format": "del_opt.certificate"', "its format is 'del_opt.certificate'"),
        ('"rewards": [[1, 1]]', "'rewards' appears 2 times"),
        ('"outcomes": {}', 'or else "outcomes"'),
        ('"reward_model": {"type": "gaussian", "sigam": 2}', "did you mean 'sigma'"),
        ('"reward_model": "bernoulli:5"', "bernoulli:LOW,HIGH"),
        ('"structures": {"s": {"type": "lipshitz"}}', "structure 's'.*did you mean 'lipschitz'"),
        ('"structures": {"s": {"type": "Lipschitz", "l_action": 1}}', "did you mean 'L_action'"),
        ('"structures": {"s": {"type": "intersection", "parts": [{"type": "tied"}]}}', r"parts\[0\].*lacks.*'labels'"),
        ("", "not valid JSON.*line 1"),
    ],
)
def test_faults_in_json_are_named(tmp_path, more, message):
    (tmp_path / "m.json").write_text('{"transitions": [[[1], [1]]], "rewards": [[0.5, 0.9]], ' + more + "}")
    with pytest.raises(do.InputError, match=f"m.json: .*{message}"):
        do.load(tmp_path / "m.json")


def test_nan_in_a_model_is_refused_at_its_pair(tmp_path):
    (tmp_path / "m.json").write_text('{"transitions": [[[1], [1]]], "rewards": [[0.5, NaN]]}')
    with pytest.raises(do.InputError, match=r"\(state 0, action 1\) is nan"):
        do.load(tmp_path / "m.json")


class MakesFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_nothing_is_unpickled(tmp_path):
    np.savez(tmp_path / "m.npz", transitions=np.array([MakesFile(tmp_path / "ran")]), rewards=R)
    with pytest.raises(do.InputError, match="pickled"):
        do.load(tmp_path / "m.npz")
    assert not (tmp_path / "ran").exists()


def test_files_that_are_not_models(tmp_path):
    (tmp_path / "folder.json").mkdir()
    (tmp_path / "text.npz").write_text("{}")
    (tmp_path / "wide.csv").write_text("state,action", encoding="utf-16")
    (tmp_path / "m.xlsx").touch()
    sparse.save_npz(tmp_path / "scipy.npz", BASE.kernel)
    for name, message in {
        "none.csv": "cannot read",
        "folder.json": "cannot read",
        "text.npz": "not a valid NPZ",
        "wide.csv": "UTF-8",
        "m.xlsx": "save as CSV",
        "scipy.npz": "its format is",
    }.items():
        with pytest.raises(do.InputError, match=message):
            do.load(tmp_path / name)


def test_the_shipped_models_are_current_and_in_their_structures(tmp_path):
    runpy.run_path(str(MODELS / "make_models.py"))["make_models"](tmp_path)
    assert (tmp_path / "two_cluster.json").exists()
    for made in tmp_path.iterdir():
        fresh, shipped = do.load(made), do.load(MODELS / made.name)
        assert shipped.dense_kernel() == pytest.approx(fresh.dense_kernel())
        assert shipped.rewards == pytest.approx(fresh.rewards)
        structures = do.load_structures(MODELS / made.name)
        assert structures.keys() == do.load_structures(made).keys()
        for structure in structures.values():
            structure.check(shipped)
