"""Independent tasks on one machine through joblib, or on many through a Dask client."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from joblib import Parallel, delayed

from del_opt.size_limits import active_limits, limits

Task = TypeVar("Task")
Result = TypeVar("Result")


def run_tasks(
    function: Callable[[Task], Result], tasks: Sequence[Task], *, workers: int = 1, client: Any = None
) -> Iterator[tuple[int, Result]]:
    """Yield each task's position and result as it finishes. `workers=-1` uses every core."""
    calls = (delayed(_run)(function, task, position, active_limits()) for position, task in enumerate(tasks))
    yield from Parallel(n_jobs=workers, return_as="generator_unordered")(calls)


def _run(
    function: Callable[[Task], Result], task: Task, position: int, in_force: dict[str, float]
) -> tuple[int, Result]:
    with limits(**in_force):
        return position, function(task)
