"""Legends that lie outside the Axes, so that they cover no data whatever the limits become."""

from collections.abc import Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.transforms import ScaledTranslation

from del_opt.plots.style import is_own_figure

_MOST_COLUMNS = 4
_LEAST_HEIGHT_LEFT = 0.5  # as a share of the Axes' height


def legend_label(label: str) -> str:
    """Matplotlib hides a label that starts with an underscore, so a user's gets a space before it."""
    return f" {label}" if label.startswith("_") else label


def legend_below(ax: Axes, entries: Sequence[Artist], title: str | None = None) -> None:
    """Name these artists under the label of the x axis, in as many columns as fit. Call it last."""
    named = {str(artist.get_label()): artist for artist in entries}
    if not named and not title:
        return
    labels = list(map(legend_label, named))
    figure: Any = ax.figure
    room = ax.get_position(original=True).transformed(figure.transSubfigure)
    ticks = ax.xaxis.get_tightbbox()
    drop = 0 if ticks is None else ax.bbox.y0 - ticks.y0
    anchor = ax.transAxes + ScaledTranslation(0, -drop / figure.dpi, figure.dpi_scale_trans)

    for columns in range(min(_MOST_COLUMNS, max(len(labels), 1)), 0, -1):
        legend = ax.legend(
            named.values(),
            labels,
            title=title,
            ncols=columns,
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            bbox_transform=anchor,
            frameon=False,
            fontsize="small",
            title_fontsize="small",
            columnspacing=1.2,
            borderaxespad=0.2,
        )
        if legend.get_window_extent().width <= room.width:
            break
    _make_room(ax, legend, room.height)


def _make_room(ax: Axes, legend: Legend, height: float) -> None:
    """A figure of ours grows. In one with no layout engine the Axes shrink, as they do for a colour bar."""
    figure: Any = ax.figure.figure
    needed = legend.get_window_extent().height + 0.05 * figure.dpi
    if is_own_figure(figure):
        figure.set_figheight(figure.get_figheight() + needed / figure.dpi)
    elif figure.get_layout_engine() is None:
        box = ax.get_position(original=True)
        taken = box.height * min(needed / height, 1 - _LEAST_HEIGHT_LEFT)
        ax.set_position((box.x0, box.y0 + taken, box.width, box.height - taken))
        ax.set_in_layout(True)
