import csv
import io
import re

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import del_opt as do

FORMULAS = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", " =1", "\t1"]
MARKUP = ["a_b%", "_a_", "__init__", "*x*", "a|b", r"a\|b", "<b>x</b>", "[x](y)", "`x`", "$x$", "~~x~~", "&amp;", "\\"]


def read_csv(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def test_csv_disarms_formulas_in_cells_headings_and_the_index():
    table = pd.DataFrame({"=h": pd.Categorical(FORMULAS)}, index=pd.Index(FORMULAS, name="@i"))
    assert read_csv(do.export_table(table, format="csv")) == [["'@i", "'=h"]] + [[f"'{x}"] * 2 for x in FORMULAS]


def test_csv_keeps_other_texts_and_every_digit():
    labels = [*MARKUP, "-1", 'a,"b"', "a\r=1", "a\nb"]
    values = np.append(-np.random.default_rng(0).random(len(labels) - 1), np.inf)
    rows = read_csv(do.export_table(pd.DataFrame({"label": labels, "value": values}), format="csv"))[1:]
    assert [(label, float(value)) for label, value in rows] == list(zip(labels, values, strict=True))


def test_a_markdown_parser_finds_only_the_labels():
    text = do.export_table(pd.DataFrame({"*h*": MARKUP + FORMULAS[:4]}))
    parsed = MarkdownIt().enable(["table", "strikethrough"]).parse(text)
    cells = [[(part.type, part.content) for part in token.children] for token in parsed if token.type == "inline"]
    assert cells == [[("text", label)] for label in ["*h*", *MARKUP, *FORMULAS[:4]]]


def markdown_cells(text):
    return [[cell[1:-1] for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in text.splitlines()]


@pytest.mark.parametrize("label", ["007", "1e3", "1.50", "1,000", "True", "nan", " x", "日本語", "---", ""])
def test_markdown_keeps_a_label_as_it_is_spelt(label):
    heading, rule, row = markdown_cells(do.export_table(pd.DataFrame({label: [label]})))
    assert heading[0].rstrip() == row[0].rstrip() == label
    assert set(rule[0]) == {"-"}


def test_markdown_aligns_numbers_right_and_texts_left():
    table = pd.DataFrame({"label": ["007", "a|b", None], "K": [1e-7, np.inf, np.nan], "n": [1, 10**18, -3]})
    assert do.export_table(table).splitlines() == [
        "| label   |     K |                   n |",
        "|:--------|------:|--------------------:|",
        "| 007     | 1e-07 |                   1 |",
        r"| a\|b    |   inf | 1000000000000000000 |",
        "|         |       |                  -3 |",
    ]


@pytest.mark.parametrize("label", ["\x01", " \x01 ", "a\nb", "a\rb", "\x1b[31m"])
def test_a_control_character_costs_markdown_no_row(label):
    rows = markdown_cells(do.export_table(pd.DataFrame({"label": [label, "x"], "K": [1.5, 2.5]})))[2:]
    assert [value.strip() for _, value in rows] == ["1.5", "2.5"]


def test_markdown_of_no_rows_is_still_a_table():
    text = do.export_table(pd.DataFrame({"label": ["a"], "K": [1.0]}).iloc[:0])
    parsed = MarkdownIt().enable("table").parse(text)
    assert parsed[0].type == "table_open"
    assert [token.content for token in parsed if token.type == "inline"] == ["label", "K"]
    with pytest.raises(do.InputError, match="no columns"):
        do.export_table(pd.DataFrame())


def latex_lines(table, **options):
    return [" ".join(line.split()) for line in do.export_table(table, format="latex", **options).splitlines()]


def test_latex_keeps_every_column_and_row():
    table = pd.DataFrame({"label": ["\x01", "007"], "K": [1.5, 2.5]})
    assert latex_lines(table)[4:6] == ["\ufffd & $1.5$ \\\\", r"007 & $2.5$ \\"]
    assert latex_lines(table[:0]) == latex_lines(table)[:4] + latex_lines(table)[6:]


def test_latex_escapes_texts_and_sets_numbers():
    table = pd.DataFrame({"a_b%": ["[x] & $y^2$", r"\input{z}--<~>"], "K": [-1.5e-7, np.inf], "n": [np.nan, 3]})
    assert latex_lines(table) == [
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r"a\_b\% & K & n \\",
        r"\midrule",
        r"{[}x] \& \$y\textasciicircum{}2\$ & $-1.5 \times 10^{-7}$ & \\",
        r"\textbackslash{}input\{z\}-{}-\textless{}\textasciitilde{}\textgreater{} & $\infty$ & $3$ \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_a_rounded_bracket_still_holds():
    table = pd.DataFrame({"value": [1.236, 39.2], "lower": [1.236, 39.2 - 1e-14], "upper": [1.231, 39.2 + 1e-14]})
    rows = [line.replace("|", " ").split() for line in do.export_table(table, digits=3).splitlines()[2:]]
    assert rows == [["1.24", "1.23", "1.24"], ["39.2"] * 3]


def test_a_pivot_keeps_its_index_and_headings():
    table = pd.DataFrame({"S": [4, 4], "structure": ["a", "b"], "method": "exact", "value": [1.0, 2.0]})
    wide = table.pivot(index="S", columns=["structure", "method"], values="value")
    assert do.export_table(wide, format="csv") == "S,a exact,b exact\n4,1.0,2.0\n"
    assert do.export_table(table[table.value > 5], format="csv") == "S,structure,method,value\n"


@pytest.mark.parametrize(("name", "start"), [("t.csv", "ε\n"), ("t.md", "|"), ("t.TEX", r"\begin")])
def test_the_suffix_picks_the_format(tmp_path, name, start):
    text = do.export_table(pd.DataFrame({"ε": [1]}), tmp_path / name)
    assert text.startswith(start)
    assert (tmp_path / name).read_text(encoding="utf-8") == text


def test_bad_arguments_write_nothing(tmp_path):
    with pytest.raises(do.InputError, match="use the suffix"):
        do.export_table(pd.DataFrame({"a": [1]}), tmp_path / "t.xlsx")
    with pytest.raises(do.InputError, match="expected a DataFrame"):
        do.export_table([1], tmp_path / "t.csv")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        (r"$\lambda_1$ in_%", r"$\lambda_1$ in\_\%"),
        (r"$\mu^{*}$-$\{\nu\}$", r"$\mu^{*}$-$\{\nu\}$"),
        ("$5% & 6$", r"$5\% \& 6$"),
        ("$5 or $6", r"\$5 or \$6"),
        ("$5-$6", r"\$5-\$6"),
        ("$x_{1$", r"\$x\_\{1\$"),
    ],
)
def test_latex_can_leave_formulas_alone(label, expected):
    table = pd.DataFrame({label: [label]})
    assert latex_lines(table, math=True).count(rf"{expected} \\") == 2
    assert "$" not in do.export_table(table, format="latex").replace(r"\$", "")
