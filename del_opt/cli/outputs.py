"""What a command writes. Whatever stands in the way of its files is found before the work."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import del_opt as do
from del_opt._support.atomic import replacing, require_replaceable
from del_opt._support.overwrites import require_apart


def require_writable(inputs: Mapping[str, Path | None], **outputs: Path | None) -> None:
    """Refuse any output that would replace an input, a store or another output, or that cannot be written.

    The keys of `inputs` say what each file is, and those of `outputs` are the options' names.
    """
    require_apart(inputs, {f"--{option}": path for option, path in outputs.items()})
    for option, path in outputs.items():
        if path is not None and option != "store":  # A store is added to, and `sweep` checks it.
            require_replaceable(path)
            _require_format(option, path)


def _require_format(option: str, path: Path) -> None:
    if option in ("table", "output"):
        from del_opt.studies.tables import table_format

        table_format(path)
    elif option == "programme":
        from del_opt.formulations.views.linear_files import file_format

        file_format(path)
    elif option in ("plot", "flow"):
        _require_plot_format(path)


def _require_plot_format(path: Path) -> None:
    """A trial drawing finds what the format needs and lacks, such as TeX."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(1, 1))
    if _format(path) not in figure.canvas.get_supported_filetypes():
        raise do.InputError(f"cannot save a plot as {path.name!r}; use a suffix such as .png, .pdf or .svg")
    figure.text(0, 0, "K")
    _render(figure, BytesIO(), path)


def save_result(
    result: "do.RegretConstant | do.SampleComplexity",
    *,
    table: Path | None,
    certificate: Path | None,
    programme: Path | None,
    plot: Path | None,
) -> None:
    """Write those of its files that were asked for."""
    if table:
        do.export_table(result.to_frame(), table)
    if certificate:
        result.certificate().save(certificate)
    if programme:
        result.programme.write(programme)
    if plot:
        with figure_saved_to(plot) as (ax,):
            do.plots.rates(result, ax)


def json_records(table: Any) -> list[dict[str, Any]]:
    """A table's rows with every digit, and with None for what is not finite."""
    finite = table.replace(float("inf"), float("nan"))
    return finite.astype(object).where(finite.notna(), None).to_dict("records")


@contextmanager
def figure_saved_to(path: Path, panels: int = 1) -> Iterator[list[Any]]:
    """Gives a row of Axes to draw on, and then writes the figure."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.0 * panels, 4.2), layout="constrained")
    yield list(figure.subplots(1, panels, squeeze=False)[0])
    with replacing(path) as temporary:
        if _format(path) == "pgf":  # Its images are files beside it.
            _render(figure, temporary, path)
        else:  # Some of Pillow's encoders do not notice that a write was cut short.
            _render(figure, drawn := BytesIO(), path)
            temporary.write_bytes(drawn.getvalue())


def _render(figure: Any, target: BytesIO | Path, path: Path) -> None:
    try:
        figure.savefig(target, format=_format(path), dpi=150)
    except Exception as error:  # Each format's back end has errors of its own.
        cause = " ".join(str(error).split())[:300]
        raise do.InputError(f"cannot save a plot as {path.name!r}: {cause}") from error


def _format(path: Path) -> str:
    return path.suffix[1:].lower()
