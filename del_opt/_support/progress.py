"""One progress display for every long job, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, ProgressColumn, TextColumn, TimeElapsedColumn

_QUIET_SECONDS = 1.0


@contextmanager
def progress_bar(description: str, total: int | None, shown: bool | None) -> Iterator[Callable[..., None]]:
    """Gives `update(advance=1, description=None)`. With `shown` None, it appears on a terminal after a second."""
    hidden = shown is False or (shown is None and not Console(stderr=True).is_terminal)
    if hidden:
        yield lambda advance=1, description=None: None
        return

    columns: list[ProgressColumn] = [TextColumn("{task.description}", markup=False)]
    if total is not None:
        columns += [BarColumn(), MofNCompleteColumn()]
    columns.append(TimeElapsedColumn())
    bar = Progress(*columns, console=Console(stderr=True), transient=shown is None, refresh_per_second=2)
    task = bar.add_task(description, total=total)
    delay = 0 if shown else _QUIET_SECONDS
    appears = monotonic() + delay

    def update(advance: int = 1, description: str | None = None) -> None:
        bar.update(task, advance=advance, description=description)
        if monotonic() >= appears:
            bar.start()

    try:
        update(0)
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()
