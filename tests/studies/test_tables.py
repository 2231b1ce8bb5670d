import csv
import io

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


def test_latex_escapes_texts_and_sets_numbers():
    table = pd.DataFrame({"a_b%": ["[x] & $y^2$", r"\input{z}--<~>"], "K": [-1.5e-7, np.inf], "n": [np.nan, 3]})
    lines = [" ".join(line.split()) for line in do.export_table(table, format="latex").splitlines()]
    assert lines == [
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
