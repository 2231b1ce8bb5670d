import os
import threading
import time

import numpy as np
import pandas as pd
import pytest

import del_opt as do
from del_opt._support.parallel import run_tasks
from del_opt._support.size_limits import active_limits

GRID = {"seed": range(12), "n_states": [3, 4]}


def assert_equals_serial(table):
    serial = do.sweep(do.generators.random_mdp, GRID)
    pd.testing.assert_frame_equal(table.drop(columns="seconds"), serial.drop(columns="seconds"), check_exact=True)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path_factory.mktemp("dask"),
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as started,
    ):
        yield started


@pytest.fixture(params=["serial", "joblib", "dask"])
def engine(request):
    if request.param == "dask":
        return {"client": request.getfixturevalue("client")}
    return {"workers": 1 if request.param == "serial" else 2}


def test_every_task_runs_once_under_the_limits_in_force(engine):
    # Dask would read such a tuple as a call.
    tasks = [(abs, -number) for number in range(3)]
    with do.limits(states=7):
        results = list(run_tasks(lambda task: (task[1], active_limits()["states"]), tasks, **engine))
    assert sorted(results) == [(number, (-number, 7)) for number in range(3)]
    assert list(run_tasks(abs, [], **engine)) == []


@pytest.mark.slow
def test_an_error_in_a_task_reaches_the_caller(engine):
    with pytest.raises(ZeroDivisionError):
        list(run_tasks(lambda task: 1 / task, [0], **engine))


@pytest.mark.slow
def test_joblib_equals_serial():
    assert_equals_serial(do.sweep(do.generators.random_mdp, GRID, workers=2))


def test_batches_keep_every_position():
    assert sorted(run_tasks(abs, range(0, -1003, -1), workers=2)) == [(number, number) for number in range(1003)]


@pytest.mark.slow
def test_a_dead_joblib_worker_is_an_error_of_ours():
    with pytest.raises(do.DelOptError, match="worker process died"):
        list(run_tasks(os._exit, [1], workers=2))


def test_workers_and_client_exclude_each_other(client):
    with pytest.raises(do.InputError, match="either"):
        list(run_tasks(abs, [1], workers=2, client=client))


@pytest.mark.slow
def test_an_experiment_on_dask_equals_the_serial_one(client):
    mdp, agent = do.generators.two_cluster(4, noisy=True), do.DEL(4, 2)
    serial, spread = (do.experiment(mdp, agent, 300, seeds=3, client=each).curves() for each in (None, client))
    pd.testing.assert_frame_equal(spread, serial, check_exact=True)
    assert serial.groupby("seed").regret.last().nunique() > 1


@pytest.mark.slow
def test_dask_equals_serial_though_a_worker_is_killed_midway(client, tmp_path):
    store, victim = tmp_path / "store", tmp_path / "victim"
    workers = set(client.run(os.getpid).values())

    def build(seed, n_states):
        if (seed, n_states) == (6, 3) and not victim.exists() and os.getpid() in workers:
            while len(store.read_text().splitlines()) < 2:
                time.sleep(0.01)
            victim.write_text(str(os.getpid()))
            os.kill(os.getpid(), 9)
        return do.generators.random_mdp(n_states, seed=seed)

    table = do.sweep(build, GRID, store=store, client=client)
    assert int(victim.read_text()) not in client.run(os.getpid).values()
    assert_equals_serial(table)
    assert len(store.read_text().splitlines()) == 1 + len(table)


def overwriting():
    means = np.zeros(200_000)  # joblib would share so large an array, read-only

    def build(at):
        means[:2] = 0.9, at / 10
        return do.generators.bandit(means[:2])

    return build


def accumulating():
    means = np.zeros(200_000)

    def build(at):
        means[0] += 0.1
        return do.generators.bandit([0.9, means[0]])

    return build


def drawing():
    rng = np.random.default_rng(0)
    return lambda at: do.generators.bandit(rng.random(2))


def drawing_globally():
    np.random.seed(0)
    return lambda at: do.generators.bandit(np.random.random(2))


@pytest.mark.slow
@pytest.mark.parametrize("builder", [overwriting, accumulating, drawing, drawing_globally])
def test_a_builder_with_a_state_gives_the_serial_table(builder, engine):
    serial = do.sweep(builder(), {"at": range(4)}).value
    assert serial.nunique() == 4
    assert do.sweep(builder(), {"at": range(4)}, **engine).value.tolist() == serial.tolist()


def test_workers_may_edit_large_arrays_and_are_in_our_folder(tmp_path, monkeypatch):
    large = np.zeros(200_000)

    def edit(own):
        large[0] = own[0] = 1
        return os.getcwd()

    for folder in (tmp_path, tmp_path.parent):
        monkeypatch.chdir(folder)
        assert dict(run_tasks(edit, [np.zeros(200_000)], workers=2)) == {0: os.getcwd()}


def test_what_cannot_be_pickled_is_refused_before_the_work(tmp_path):
    lock = threading.Lock()
    with pytest.raises(do.InputError, match=r"cannot be sent.*lock"):
        do.sweep(lambda at: lock, {"at": [0, 1]}, workers=2, store=tmp_path / "store")
    assert not list(tmp_path.iterdir())
    with pytest.raises(do.InputError, match="cannot be sent"):
        do.experiment(do.generators.bandit([0.2, 0.5]), lambda: lock, 10, seeds=2, workers=2)
