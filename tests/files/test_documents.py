import numpy as np
import pytest

import del_opt as do
from del_opt.files.documents import check_format, read_json, write_json


def test_numpy_values_are_written_as_plain_json(tmp_path):
    write_json(tmp_path / "d.json", {"a": np.eye(2) / 3, "b": [{"c": np.int64(3)}, None, ()], "é": {}})
    assert read_json(tmp_path / "d.json") == {"a": [[1 / 3, 0], [0, 1 / 3]], "b": [{"c": 3}, None, []], "é": {}}


@pytest.mark.parametrize("value", [np.inf, [np.nan], object()])
def test_only_strict_json_is_written(tmp_path, value):
    with pytest.raises(do.InputError, match="strict JSON"):
        write_json(tmp_path / "d.json", {"a": value})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"a": Infinity}', "Infinity"), ('{"a": {"b": 1, "b": 2}}', "'b' appears 2 times"), ("[1]", "a JSON object")],
)
def test_only_strict_json_is_read(tmp_path, text, message):
    (tmp_path / "d.json").write_text(text)
    with pytest.raises(do.InputError, match=message):
        read_json(tmp_path / "d.json")


@pytest.mark.parametrize(
    "document", [{}, {"format": "x"}, {"format": "x", "version": 3}, {"format": "y", "version": 1}]
)
def test_format_and_version(document):
    check_format({"format": "x", "version": 1}, "x", 2)
    with pytest.raises(do.InputError, match=r"format|version"):
        check_format(document, "x", 2)
