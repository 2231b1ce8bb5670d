"""What all plots share."""

from matplotlib.axes import Axes

# Okabe and Ito's palette, which readers with colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=(6.0, 4.2), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plain(label: object) -> str:
    """A user's label as text that matplotlib does not read as mathematics."""
    return str(label).replace("$", r"\$")
