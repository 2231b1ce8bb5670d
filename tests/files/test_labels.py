"""Labels of a model that may be gaps, wildcards, second spellings or formulas."""

import csv

import pandas as pd
import pytest

import del_opt as do
from del_opt.files.supports import read_support
from del_opt.model.mdp import annotated
from tests.files.samples import FORMS, TABLE, in_form, machine


def with_row(*row):
    return pd.concat([TABLE, pd.DataFrame([row], columns=TABLE.columns)], ignore_index=True)


@pytest.mark.parametrize("form", FORMS)
def test_a_wildcard_in_every_form(form, tmp_path):
    with pytest.raises(do.InputError, match=r"(line 9|row 7): the state '\*' may be a wildcard"):
        do.load(in_form(with_row("*", "reset", "good", 1, 0), form, tmp_path))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        *((with_row(state, "reset", "good", 1, 0), "wildcard") for state in ("any", "ALL", "good|worn", "w*")),
        (with_row("*", "stay", "*", 1, 0), "wildcard"),
        (with_row("good", "stay", "*", 1, 0), "wildcard"),
        (with_row("good", "stay", "same", 1, 0), "wildcard"),
        (TABLE[:6].replace({"probability": {0.5: 1}}).assign(action=[*TABLE.action[:5], "*"]), "wildcard"),
        (with_row("NA", "reset", "good", 1, 0), "missing state"),
        (with_row("good", "reset", "NaN", 1, 0), "missing state"),
        (with_row("good", "#REF!", "good", 1, 0), "missing action"),
        (TABLE.assign(action=TABLE.action.mask(TABLE.index == 2, "NA")), "missing action"),
        (with_row("# good", "reset", "worn", 1, 0), "commented out"),
        (with_row("good", "reset", "Worn", 1, 0), "count as two"),
        (TABLE.assign(state=TABLE.state.mask(TABLE.index >= 5, "Worn")), "count as two"),
        (TABLE.assign(action=TABLE.action.mask(TABLE.index >= 5, "Mend")), "count as two"),
    ],
)
def test_a_label_in_doubt(table, message, tmp_path):
    for options in ({}, {"start": "good", "horizon": 2}):
        with pytest.raises(do.InputError, match=message):
            do.load(in_form(table, "csv", tmp_path), **options)


@pytest.mark.parametrize("label", ["NA", "*", "all", "None", "-"])
def test_a_label_that_can_stand_for_no_other_is_real(label):
    assert do.load(TABLE.replace("worn", label)) == machine().replace(state_labels=["good", label])
    assert do.load(TABLE.replace("mend", label)) == machine().replace(action_labels=["run", label])


@pytest.mark.filterwarnings("ignore:the states 'a' and 'A'")
@pytest.mark.parametrize("label", ["NA", "*", "A", "'=1", "=1+1", "#REF!"])
def test_version_1_keeps_its_labels(label, tmp_path):
    rows = f"a,x,{label},1.0,0.5\na,y,a,0.0,0.0\n{label},y,a,1.0,0.25\n"
    (path := tmp_path / "old.csv").write_text(",".join(TABLE) + "\n" + rows)
    assert do.load(path).state_labels == ("a", label)


@pytest.mark.parametrize("labels", [["=1+1", "'=1+1"], ["@SUM(A1)", "'"], ["-a", "+1"], ["*", "NA"], ["up", "Up"]])
def test_labels_are_saved_as_text_and_come_back(labels, tmp_path):
    joint = machine(reward_model=do.Joint()).replace(state_labels=labels, action_labels=labels)
    mdp = annotated(joint.replace(observations=[labels[0], "b"] * 3 + ["c"]), "=note")
    do.save(mdp, path := tmp_path / "m.csv")
    assert not [cell for row in csv.reader(path.read_text().splitlines()) for cell in row if cell[:1] in tuple("=+-@")]
    frame = pd.read_csv(path, keep_default_na=False)
    assert do.load(path) == do.load(frame) == do.load(path, rewards=path) == mdp
    assert do.load(path).notes == ("=note",)
    assert read_support(path, mdp).mask.nnz == mdp.kernel.nnz


@pytest.mark.parametrize(("heading", "cell"), [("del_opt_version", 3), ("del_opt_labels", "literal")])
def test_a_table_can_say_that_its_labels_are_real(heading, cell):
    assert do.load(with_row("*", "reset", "good", 1, 0).assign(**{heading: cell})).state_labels[-1] == "*"


def test_a_table_is_saved_in_the_current_version(tmp_path):
    do.save(machine().replace(state_labels=[-1, 2], action_labels=["'tis", "-0.5"]), path := tmp_path / "m.csv")
    assert path.read_text().splitlines()[:2] == [",".join([*TABLE, "del_opt_version"]), "-1,''tis,-1,0.75,0.1,4"]


def test_a_wildcard_typed_into_a_saved_table_is_refused(tmp_path):
    do.save(machine(), path := tmp_path / "m.csv")
    path.write_text(path.read_text() + "*,run,good,1.0,0.0,4\n")
    with pytest.raises(do.InputError, match=r"line 9: the state '\*' may be a wildcard.*del_opt_labels"):
        do.load(path)
