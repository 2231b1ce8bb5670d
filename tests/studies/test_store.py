import json
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest

import del_opt as do
from del_opt.generators import bandit
from del_opt.studies import cells
from del_opt.studies.fingerprints import question_fingerprint
from del_opt.studies.store import Store

GRID = {"mean": [0.1, 0.2, 0.3, 0.6, 0.7]}


def two_arms(mean):
    return bandit([0.5, mean]), [do.Unstructured(), do.KnownRewards()]


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.drop(columns="seconds"), second.drop(columns="seconds"), check_exact=True)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "study.jsonl"


@pytest.fixture
def solves(monkeypatch):
    """The second arm's mean, for each solve since the list was cleared."""
    seen = []

    def counted(mdp, *arguments, **options):
        seen.append(mdp.rewards[0, 1])
        return do.regret_constant(mdp, *arguments, **options)

    monkeypatch.setattr(cells, "regret_constant", counted)
    return seen


def test_a_finished_store_is_read_back_exactly_and_is_strict_json(store, solves):
    def build(mean):
        return bandit([0.5, mean]), {"=ε\n": do.KnownRewards(), "none": do.Unstructured()}

    grid, methods = {"mean": [0.1, 0.5]}, ["exact", "pinsker"]
    first = do.sweep(build, grid, methods, store=store)
    assert np.isinf(first.least_gap).any()
    assert first.value.isna().any()
    solves.clear()
    pd.testing.assert_frame_equal(do.sweep(build, grid, methods, store=store), first, check_exact=True)
    assert solves == []
    for line in store.read_text().splitlines():
        json.loads(line, parse_constant=pytest.fail)


CHILD = """
import os, sys, del_opt as do
def build(mean):
    if mean == 0.6 and os.environ.get("PAUSE"):
        print("waiting", flush=True)
        sys.stdin.read()
    return do.generators.bandit([0.5, mean]), [do.Unstructured(), do.KnownRewards()]
os.environ["PAUSE"] = "1"
do.sweep(build, {"mean": [0.1, 0.2, 0.3, 0.6, 0.7]}, store=sys.argv[1])
"""


@pytest.mark.slow
def test_a_study_killed_and_resumed_equals_an_unbroken_one(store, solves):
    with subprocess.Popen([sys.executable, "-c", CHILD, store], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdout.readline().strip() == b"waiting"
        with pytest.raises(do.InputError, match="in use by another sweep"):
            do.sweep(two_arms, GRID, store=store)
        child.kill()
    assert sys.platform == "win32" or child.returncode == -signal.SIGKILL
    resumed = do.sweep(two_arms, GRID, store=store)
    assert solves == [0.6, 0.6, 0.7, 0.7]
    assert_same(resumed, do.sweep(two_arms, GRID))


@pytest.mark.slow
def test_a_store_cut_anywhere_loses_only_the_cut_points(store, solves):
    unbroken = do.sweep(two_arms, GRID, store=store)
    whole = store.read_bytes()
    ends = [at for at, byte in enumerate(whole + b"\n") if byte == ord("\n")]
    for cut in [0, *range(ends[0], len(whole), 397), ends[2] - 1, ends[2], ends[2] + 1]:
        store.write_bytes(whole[:cut] + b"\0" * (cut % 2 * (cut not in ends)))  # a power cut can leave zeros
        solves.clear()
        assert_same(do.sweep(two_arms, GRID, store=store), unbroken)
        assert_same(do.sweep(two_arms, GRID, store=store), unbroken)
        assert len(solves) == 2 * sum(end > cut for end in ends[1:])


def refused(store, message, build=two_arms, grid=GRID, **options):
    before = store.read_bytes()
    with pytest.raises(do.InputError, match=message):
        do.sweep(build, grid, store=store, **options)
    return store.read_bytes() == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"grid": {"mean": [0.1, 0.2, 0.3, 0.6, 0.8]}}, "it has points"),
        ({"grid": {"mean": [0.1, 0.2]}}, "it has points"),
        ({"methods": "envelope"}, "it has methods"),
        ({"tol": 1e-3}, "it has tol 0.0001, and this one has 0.001"),
        ({"tie_tol": 1e-3}, "it has tie_tol"),
        ({"build": lambda mean: two_arms(mean + 1e-15 * (mean == 0.3))}, "at mean=0.3"),
        ({"build": lambda mean: two_arms(mean)[0]}, "at mean=0.1"),
        ({"build": lambda mean: 1 / 0}, "at mean=0.1"),
    ],
)
def test_a_different_study_is_refused(store, change, message):
    do.sweep(two_arms, GRID, store=store)
    assert refused(store, f"different study: {message}", **change)


def test_a_changed_closure_is_refused_even_if_it_cannot_be_pickled(store):
    for extra in (None, threading.Lock()):
        shifts = {"extra": extra}

        def build(mean, shifts=shifts):
            return two_arms(mean + shifts.get(mean, 0))

        do.sweep(build, GRID, store=store)
        shifts[0.3] = 0.01
        assert refused(store, "at mean=0.3", build)
        store.unlink()


def test_an_edited_helper_module_is_noticed(store, tmp_path, monkeypatch):
    source = "import del_opt as do\ndef build(mean): return do.generators.bandit([0.5, {}])"
    (tmp_path / "study_helper.py").write_text(source.format("mean"))
    monkeypatch.syspath_prepend(tmp_path)
    do.sweep(__import__("study_helper").build, GRID, store=store)
    del sys.modules["study_helper"]
    (tmp_path / "study_helper.py").write_text(source.format("0.35 if mean == 0.3 else mean"))
    assert refused(store, "at mean=0.3", __import__("study_helper").build)
    del sys.modules["study_helper"]


def lai_robbins(mean):
    low, high = sorted([0.5, mean])
    return (high - low) / (low * np.log(low / high) + (1 - low) * np.log((1 - low) / (1 - high)))


@pytest.mark.parametrize("changed", GRID["mean"][:3])
def test_only_a_point_whose_data_changed_is_solved_again(store, tmp_path, solves, changed):
    data = tmp_path / "means"

    def build(mean):
        return bandit([0.5, json.loads(data.read_text()).get(str(mean), mean)])

    data.write_text("{}")
    first = do.sweep(build, GRID, store=store)
    data.write_text(json.dumps({changed: 0.45}))
    assert refused(store, f"at mean={changed}", build, recheck=True)
    solves.clear()
    expected = [lai_robbins(0.45 if mean == changed else mean) for mean in GRID["mean"]]
    assert do.sweep(build, GRID, store=store).value.tolist() == pytest.approx(expected)

    data.write_text("{}")
    assert do.sweep(build, GRID, store=store).equals(first)
    data.unlink()
    with pytest.warns(do.DelOptWarning, match="5 of 5 rows failed"):
        assert do.sweep(build, GRID, store=store).value.isna().all()
    assert solves == [0.45]


def test_rows_of_two_questions_are_never_mixed(store, tmp_path):
    data = tmp_path / "mean"
    for mean, method in [(0.1, "exact"), (0.4, "partial"), (0.4, "exact"), (0.1, "partial")]:
        data.write_text(str(mean))
        table = do.sweep(lambda at: bandit([0.5, float(data.read_text())]), {"at": [0]}, method, store=store)
        assert table.value[0] == pytest.approx(lai_robbins(mean))


def test_labels_count_since_they_name_the_terminal_states(store, tmp_path):
    data = tmp_path / "labels"

    def build(horizon):
        moves = np.full((3, 2, 3), 1 / 3)
        mdp = do.MDP(moves, [[0.5, 0.2], [0.5, 0.4], [0.5, 0.1]], state_labels=data.read_text().split())
        return do.Episodic(mdp, horizon=horizon, start="in", terminal="out")

    for labels in ("in on out", "in out on"):
        data.write_text(labels)
        assert_same(do.sweep(build, {"horizon": [2]}, store=store), do.sweep(build, {"horizon": [2]}))


def test_code_that_no_reading_shows_counts_in_the_fingerprint():
    mdp = bandit([0.5, 0.25])

    class Capped(do.LinearRewards):
        def region(self, mdp):
            return do.Region.everything(mdp)

    def curved(far):
        def build(theta):
            return [[[1.0], [1.0]]], [[0.5, theta[0] if theta[0] < 0.45 else far]]

        return do.Parametric(build, [0.25], (0, 1), affine=False)

    for make in (curved, lambda far: Capped([[[0.5, 0], [0.25, far]]])):
        first, again, other = (question_fingerprint(mdp, {"s": make(far) & do.KnownSupport()}) for far in (0.9, 0.9, 0))
        assert first == again != other
        assert first.opaque == {"s"}


def as_version_2(store, **changes):
    """The same lines, with nothing that version 3 added."""
    header, *records = map(json.loads, store.read_text().splitlines())
    store.write_text(json.dumps(header | {"version": 2}))
    with Store(store, header["study"]) as file:
        for record in records:
            rows = [{key: row[key] for key in row if key != "details"} | {"version": 2} for row in record["rows"]]
            rows = [row | {key: float(row[key]) for key in ("upper", "least_gap")} for row in rows]
            file.append({key: record[key] for key in ("point", "question", "policy")} | {"rows": rows} | changes)


@pytest.mark.parametrize(
    ("moves", "changes", "solved_again"),
    [
        ([[[0.5, 0.5]] * 2] * 2, {}, 0),
        ([[[0.5, 0.5]] * 2] * 2, {"policy": "2x2:other ties"}, 2),
        ([[[0.5, 0.5]] * 2] * 2, {"question": "other numbers"}, 2),
        ([[[1, 0]] * 2] * 2, {}, 1),  # No move leads to state 1, which the partial bound once counted.
    ],
)
@pytest.mark.filterwarnings("ignore::del_opt.DelOptWarning")
def test_rows_of_version_2_serve_if_their_question_is_still_asked(store, solves, moves, changes, solved_again):
    def swept():
        return do.sweep(
            lambda r: do.MDP(moves, [[0.5, r], [0.6, 0.1]]), {"r": [0.3]}, ["exact", "partial"], store=store
        )

    first = swept()
    as_version_2(store, **changes)
    solves.clear()
    assert_same(swept(), first)
    assert_same(swept(), first)
    assert len(solves) == solved_again


def test_only_failed_rows_are_tried_again(store, solves):
    def build(mean):
        return bandit([0.5, mean]), [do.Unstructured(), do.Lipschitz([0], [0, 1])]

    with do.limits(lipschitz_pairs=1), pytest.warns(do.DelOptWarning, match="5 of 10 rows failed"):
        do.sweep(build, GRID, "envelope", store=store)
    solves.clear()
    mended = do.sweep(build, GRID, "envelope", store=store)
    assert solves == GRID["mean"]
    assert_same(mended, do.sweep(build, GRID, "envelope"))


def test_edited_and_foreign_lines_are_refused(store, tmp_path):
    do.sweep(two_arms, GRID, store=store)
    whole = store.read_text()
    store.write_text(whole.replace('"gain": 0.6', '"gain": 0.9'))
    assert refused(store, "line 5 of the store")
    do.sweep(two_arms, GRID, store=tmp_path / "other", tol=0.1)
    store.write_text(whole + "\n" + (tmp_path / "other").read_text().splitlines()[-1])
    assert refused(store, "line 7 of the store")


def test_other_files_and_newer_stores_are_left_alone(store, tmp_path):
    do.sweep(two_arms, GRID, store=store)
    store.write_text(store.read_text().replace('"version": 3', '"version": 4'))
    assert refused(store, "has version 4")
    for content in (b"a,b\n1,2\n", b"\xff\x00\x01", b"[1]", b'{"rewards": []}', b"\n\nnotes"):
        store.write_bytes(content)
        assert refused(store, "is not the store of a sweep")
    for path in (tmp_path, os.devnull, tmp_path / "no folder" / "store"):
        with pytest.raises(do.InputError, match="cannot"):
            do.sweep(two_arms, GRID, store=path)


def test_every_part_of_a_question_counts_in_its_fingerprint():
    mdp = bandit([0.5, 0.25])

    def fingerprints():
        structures = [
            *(do.Lipschitz([0], [0, end], L=L) for end, L in ((1, 1), (1, 2), (2, 1))),
            *(do.Convex(lambda P, R, most=most: [most >= R]) & do.KnownSupport() for most in (0.8, 0.9)),
            *(do.Candidates([mdp, bandit([0.5, mean])]) for mean in (0.8, 0.9)),
            *(do.Tied([labels]) for labels in ([0, 0], [0, 1])),
            do.KnownRewards(),
            do.KnownTransitions(),
        ]
        models = [mdp.replace(reward_model=model) for model in (do.Gaussian(1), do.Gaussian(2), do.Joint())]
        found = [question_fingerprint(mdp, {"s": structure}) for structure in structures]
        return found + [question_fingerprint(model, {}) for model in (mdp, *models)]

    assert len(set(fingerprints())) == 15
    assert fingerprints() == fingerprints()
