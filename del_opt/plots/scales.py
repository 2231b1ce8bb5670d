"""Logarithmic axes that can show 0."""

from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.ticker import FixedLocator, LogLocator, MaxNLocator, NullFormatter, NullLocator

_MOST_TICKS = 7


def log_scale(ax: Axes, name: str, values: Any) -> None:
    """Make the axis "x" or "y" logarithmic. If a value is 0, it is linear up to a power of 10 below the rest."""
    values = np.asarray(values, dtype=float)
    values = values[np.isfinite(values)]
    axis = getattr(ax, f"{name}axis")
    set_scale = getattr(ax, f"set_{name}scale")
    if (values > 0).all():
        set_scale("log")
        plain_log_ticks(axis)
        return

    sizes = np.log10(np.abs(values[values != 0])) if values.any() else np.zeros(1)
    first = int(np.floor(sizes.min()))
    decades = sizes.max() - first
    set_scale("symlog", linthresh=10.0**first, linscale=max(0.3, decades / 7))

    leading = (1, 2, 5) if decades < 2 else (1,)
    powers = range(first, min(ceil(sizes.max()) + 3, 308), max(1, ceil(decades / _MOST_TICKS)))
    ticks = np.array([digit * 10.0**power for power in powers for digit in leading])
    axis.set_major_locator(FixedLocator([*-ticks[::-1], 0, *ticks]))
    axis.set_minor_locator(NullLocator())
    if first >= -4 and sizes.max() < 5:
        axis.set_major_formatter("{x:g}")

    # Matplotlib's margins are not on this scale, and would open a wide negative half.
    scaling = axis.get_transform()
    low, high = scaling.transform([values.min(), values.max() if values.any() else 1])
    margin = 0.04 * (high - low)
    ax.set(**{f"{name}lim": scaling.inverted().transform([low - margin, high + margin])})


def plain_log_ticks(axis: Axis) -> None:
    """Over a few decades, matplotlib's own labels are too few or run into each other."""
    low, high = axis.get_view_interval()
    ratio = high / low
    if ratio >= 1e3:
        return
    is_crowded = isinstance(axis, XAxis) and ratio > 100
    leading = (1, 3) if is_crowded else (1, 2, 5)
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]) if ratio < 6 else LogLocator(subs=leading))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())
