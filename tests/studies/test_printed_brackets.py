"""However a table is reshaped, its ends round outwards, and an open bracket shows both."""

import io
import pickle
import re
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import del_opt as do
from del_opt.studies.frames import StudyTable

# To the nearest, each end would round inwards. The two open rows have one value.
ROWS = {
    "n": [4, 4, 8, 8],
    "structure": ["upper", "smooth"] * 2,
    "method": "exact",
    "value": [28.69, 28.69, 7.7702, 5.5501],
    "lower": [28.69, 28.69, 7.7697, 5.5498],
    "upper": [104.4, np.inf, 7.7702, 5.5501],
    "kind": ["partial bound", "partial bound", "exact", "exact"],
    "gain": [28.69, 0.5, 0.5, 0.5],
}
IDS = ["n", "structure"]
ENDS = ["lower", "upper"]
LOWERS = ["28.6", "28.6", "5.54", "7.76"]
UPPERS = ["105", "inf", "5.56", "7.78"]
VALUES = ["[28.6, 105]", "[28.6, inf]", "5.55", "7.77"]


def wide(table, values):
    return table.pivot(index="n", columns="structure", values=values)


def printed(table, format="markdown"):
    """Its numbers and brackets, but for the values of n."""
    text = do.export_table(table, format=format, digits=3).replace("\\infty", "inf")
    return sorted(re.findall(r"\[[^]]*\]|\d+\.\d+|\d{3}|inf", text))


SHAPES = {
    "plain": lambda table, names: table[IDS + names],
    "pivot": wide,
    "transposed": lambda table, names: table.set_index(IDS)[names].T,
    "transposed pivot": lambda table, names: wide(table, names).T,
    "swapped levels": lambda table, names: wide(table, names).swaplevel(axis=1).sort_index(axis=1),
    "named levels": lambda table, names: wide(table, names).rename_axis(columns=["end", "knows"]),
    "index reset": lambda table, names: wide(table, names).reset_index(),
    "melted": lambda table, names: table[IDS + names].melt(IDS, value_name="number"),
    "melted pivot": lambda table, names: wide(table, names).melt(value_name="K", ignore_index=False),
    "melted, reordered": lambda table, names: table.melt(IDS, names, "end", "K")[["K", "end", *IDS]],
    "stacked": lambda table, names: table.set_index(IDS)[names].stack().to_frame("K"),
    "capitals": lambda table, names: table[IDS + names].rename(columns=lambda name: f"K_{name.title()}"),
}


@pytest.mark.parametrize("format", ["markdown", "latex"])
@pytest.mark.parametrize("kind", [pd.DataFrame, StudyTable])
@pytest.mark.parametrize("shape", SHAPES)
def test_any_shape_shows_the_same_figures(shape, kind, format):
    assert printed(SHAPES[shape](kind(ROWS), ENDS), format) == sorted(LOWERS + UPPERS)
    assert printed(SHAPES[shape](kind(ROWS), ["value", *ENDS]), format) == sorted(LOWERS + UPPERS + VALUES)


LONE_SHAPES = {
    "pivot": wide,
    "transposed": lambda table, name: wide(table, name).rename_axis("S").T.sort_index(),
    "relabelled": lambda table, name: wide(table, name).rename(columns=str.title).reset_index(),
    "melted pivot": lambda table, name: wide(table, name).melt(ignore_index=False),
    "pivot_table": lambda table, name: table.pivot_table(name, "n", "structure"),
    "unstacked": lambda table, name: table.set_index(IDS)[name].unstack(),
    "grouped": lambda table, name: table.groupby(IDS)[name].first().unstack(),
    "renamed": lambda table, name: table[[*IDS, name]].rename(columns={name: "K"}),
    "renamed pivot": lambda table, name: wide(table.rename(columns={name: "K"}), "K"),
    "melted": lambda table, name: table.melt(IDS, [name], value_name="number"),
    "joined": lambda table, name: pd.concat([wide(table[:2], name), wide(table[2:], name)]),
    "pickled": lambda table, name: pickle.loads(pickle.dumps(wide(table, name))),
}


@pytest.mark.parametrize("shape", LONE_SHAPES)
def test_a_column_on_its_own_remembers_what_it_is(shape):
    expected = {"value": VALUES, "lower": LOWERS, "upper": UPPERS, "gain": ["28.7", "0.5", "0.5", "0.5"]}
    for name, figures in expected.items():
        assert printed(LONE_SHAPES[shape](StudyTable(ROWS), name)) == sorted(figures), name


def test_csv_keeps_a_value_as_a_number_only_beside_its_ends():
    table = StudyTable(ROWS)
    assert pd.read_csv(io.StringIO(do.export_table(table, format="csv"))).value.tolist() == ROWS["value"]
    assert do.export_table(wide(table, "value"), format="csv").splitlines()[1:] == [
        '4,"[28.69, inf]","[28.69, 104.4]"',
        "8,5.5501,7.7702",
    ]


def test_a_number_computed_from_an_open_bracket_is_refused():
    table = StudyTable(ROWS)
    for changed in (wide(table, "value").round(1), table.groupby("n")[["value"]].sum()):
        with pytest.raises(do.InputError, match="open bracket"):
            do.export_table(changed)
    assert printed(2 * wide(table[2:], "value")) == ["11.1", "15.5"]


def test_a_search_cut_short_is_a_bracket_and_a_relaxation_rounds_up():
    def build(L):
        return do.generators.two_cluster(8, noisy=True), do.generators.two_cluster_structures(8, L=L)["lipschitz"]

    table = do.sweep(build, {"L": [2]}, ["exact", "envelope"], time_limit=0)
    text = do.export_table(table.pivot(index="L", columns="method", values="value"), digits=2)
    envelope, exact = (cell.strip() for cell in text.splitlines()[-1].split("|")[2:4])
    lower, upper = map(float, exact.strip("[]").split(","))
    assert lower <= table.lower[0] < table.upper[0] <= upper
    assert table.value[1] <= float(envelope) < 1.1 * table.value[1]


@pytest.mark.parametrize("digits", [1, 4, 11, 12, 15, 16, 17, 20])
def test_ends_hold_at_any_digits_in_any_units(digits):
    numbers = 10 ** np.random.default_rng(digits).uniform(-12, 12, 50)
    lines = do.export_table(pd.DataFrame({"lower": numbers, "upper": numbers}), digits=digits).splitlines()[2:]
    for number, line in zip(numbers, lines, strict=True):
        lower, upper = map(Fraction, line.replace("|", " ").split())
        assert lower <= Fraction(number) <= upper
