"""Independent tasks on one machine through joblib, or on many through a Dask client."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import cloudpickle
import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

from del_opt._support.arrays import integer
from del_opt._support.size_limits import active_limits, limits
from del_opt.errors import DelOptError, InputError

Task = TypeVar("Task")
Result = TypeVar("Result")
Batch = list[tuple[int, Any]]

# Enough to balance the load and to lose little in a crash, and few enough to cost little to send.
_LEAST_BATCHES = 500
_WORKER_DIED = "a crash or a lack of memory is the usual cause"
_SEND_LESS = "Make that object inside the function that uses it, or use workers=1 and no client."
_RESUME = "A sweep with a `store` keeps what was finished, and resumes from there."


def run_tasks(
    function: Callable[[Task], Result], tasks: Sequence[Task], *, workers: int = 1, client: Any = None
) -> Generator[tuple[int, Result], None, None]:
    """Yield each task's position and result as it finishes. Closing the generator cancels the rest.

    `workers` counts local processes, and -1 uses every core. `client` is a `distributed.Client`, which
    runs a task again if its worker dies. Workers get the size limits that are in force here, and copies
    of the function and the tasks, which they may edit.
    """
    require_engine(workers, client)
    if is_serial(workers, client):
        yield from enumerate(map(function, tasks))
        return

    numbered = list(enumerate(tasks))
    size = max(1, len(tasks) // _LEAST_BATCHES)
    batches = [pickled(numbered[start : start + size]) for start in range(0, len(numbered), size)]
    run = pickled(partial(_run_batch, function, active_limits()))
    if client is None:
        yield from _on_joblib(run, batches, workers)
    else:
        yield from _on_dask(run, batches, client)


def is_serial(workers: int, client: Any) -> bool:
    """Whether the tasks run in this process, one after another."""
    return client is None and effective_n_jobs(workers) == 1


def pickled(value: Any) -> bytes:
    """The bytes that a worker gets for `value`."""
    try:
        return cloudpickle.dumps(value)
    except Exception as error:  # An object's own code may raise anything.
        raise InputError(f"the work cannot be sent to other processes: {error}. {_SEND_LESS}") from error


def require_engine(workers: int, client: Any) -> None:
    """Refuse `workers` and `client` unless they name one way to run tasks."""
    if workers != -1:
        integer(workers, "workers, unless it is -1 for every core,")
    if client is None:
        return
    if not hasattr(client, "scheduler_info"):
        raise InputError(f"client must be a dask.distributed.Client, not {type(client).__name__}")
    if getattr(client, "status", None) in ("closing", "closed"):
        raise InputError("the Dask client is closed")
    if workers != 1:
        raise InputError("give either `workers` or `client`: a Dask cluster has its own workers")


def _run_batch(function: Callable[[Any], Any], in_force: dict[str, float], batch: Batch) -> Batch:
    with limits(**in_force):
        return [(position, function(task)) for position, task in batch]


def _on_joblib(run: bytes, batches: list[bytes], workers: int) -> Iterator[tuple[int, Any]]:
    # A configured back end gives way to loky if it cannot hand results over as they come, such as "multiprocessing",
    # or if its tasks would share the user's arrays.
    configured, _ = get_active_backend()
    streams_results = getattr(configured, "supports_return_generator", False)
    backend = None if streams_results and not getattr(configured, "uses_threads", False) else "loky"
    engine = Parallel(n_jobs=workers, backend=backend, return_as="generator_unordered", batch_size=1)
    shared = np.frombuffer(run, np.uint8)  # joblib sends a large array only once
    folder = os.getcwd()
    try:
        for results in engine(delayed(_run_in)(folder, batch, shared) for batch in batches):
            yield from results
    except BrokenExecutor as error:
        raise DelOptError(f"a worker process died; {_WORKER_DIED}") from error


def _on_dask(run: bytes, batches: list[bytes], client: Any) -> Iterator[tuple[int, Any]]:
    from distributed import KilledWorker, as_completed

    # As bytes, Dask does not search the tasks for its own syntax. The function is sent once, as a task:
    # scattered data would be lost with its worker.
    shared = client.submit(bytes, run, pure=False)
    futures = client.map(_run_pickled, batches, run=shared, pure=False)

    lost = []
    try:
        for future in as_completed(futures, loop=client.loop):
            try:
                yield from future.result()
            except KilledWorker as error:
                lost.append(error)  # The other tasks are still worth having.
            except CancelledError as error:
                raise DelOptError(f"Dask cancelled the tasks, or its client was closed. {_RESUME}") from error
    finally:
        if client.status == "running":
            client.cancel([shared, *futures])
    if lost:
        raise DelOptError(f"a task killed every Dask worker that ran it; {_WORKER_DIED}") from lost[0]


def _run_in(folder: str, batch: bytes, run: np.ndarray) -> Batch:
    """joblib keeps its workers between calls, each in the folder in which it was started."""
    with suppress(OSError):  # A configured back end may be on another machine.
        os.chdir(folder)
    return _run_pickled(batch, run.tobytes())


def _run_pickled(batch: bytes, run: bytes) -> Batch:
    try:
        function = cloudpickle.loads(run)
        tasks = cloudpickle.loads(batch)
    except Exception as error:
        raise InputError(f"a worker cannot load its work: {type(error).__name__}: {error}. {_SEND_LESS}") from error
    return function(tasks)
