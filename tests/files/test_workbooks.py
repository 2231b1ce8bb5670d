"""Cells of a workbook that are merged, are errors or were never calculated."""

import openpyxl
import pandas as pd
import pytest

import del_opt as do
from tests.files.samples import ACTIONS, STATES, TABLE, VALUES, P, machine


def workbook(path, frame, merged=(), **cells):
    book = openpyxl.Workbook()
    for row in (list(frame), *frame.to_numpy().tolist()):
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
    for area in merged:
        book.active.merge_cells(area)
    book.save(path / "m.xlsx")
    return path / "m.xlsx"


def test_merged_cells_fill_their_rows(tmp_path):
    path = workbook(tmp_path, TABLE, ["A2:A4", "A5:A8", "B2:B3", "E2:E3", "A10:E10"], A10="Source: our plant")
    assert do.load(path) == machine()
    with pytest.raises(do.InputError, match="line 3: the state is empty"):
        do.load(workbook(tmp_path, TABLE, A3=None))


@pytest.mark.parametrize("cell", ["#REF!", "#N/A", "=A2"])
@pytest.mark.parametrize("place", ["A4", "B4", "C4", "E4", "F4"])
def test_a_cell_with_no_value_is_refused(place, cell, tmp_path):
    path = workbook(tmp_path, TABLE.assign(done=[None] * 6 + [True]), **{place: cell})
    with pytest.raises(do.InputError, match="line 4"):
        do.load(path, start="good")


def test_an_error_in_a_remark_does_no_harm(tmp_path):
    assert do.load(workbook(tmp_path, TABLE.assign(remark="#N/A"), F3="=1/0")) == machine()


def test_one_matrix_to_a_sheet(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "m.xlsx") as book:
        for at, action in enumerate(ACTIONS):
            pd.DataFrame(P[:, at], STATES, STATES).to_excel(book, sheet_name=action)
        pd.DataFrame(VALUES, STATES, ACTIONS).to_excel(book, sheet_name="pay")
    with pytest.raises(do.InputError, match=r"one matrix to a sheet.*index_col=0.*from_mdptoolbox"):
        do.load(path)
    sheets = pd.read_excel(path, sheet_name=None, index_col=0)
    assert do.from_mdptoolbox({action: sheets[action] for action in ACTIONS}, sheets["pay"]) == machine()
