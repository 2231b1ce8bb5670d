"""Packed arrays, and the large certificates that use them."""

import json
import struct
import zlib
from base64 import b64encode
from dataclasses import replace

import numpy as np
import pytest

import del_opt as do
from del_opt.constants.proofs import witness_files
from del_opt.constants.provers import rounding
from del_opt.files import packing
from del_opt.files.documents import plain


@pytest.fixture
def all_is_large(monkeypatch):
    monkeypatch.setattr(packing, "MOST_PLAIN", 0)
    monkeypatch.setattr(rounding, "MOST_PLAIN", 0)
    monkeypatch.setattr(witness_files, "MOST_DENSE", 0)


def test_packing_keeps_every_bit():
    random = np.random.default_rng(0)
    floats = random.normal(size=(20, 3, 5)) * 10.0 ** random.integers(-320, 300, (20, 3, 5))
    records = [{"list": np.arange(100) * size} for size in (1, 3, 2**20, 2**40, -1)]
    document = {"floats": floats.T, "zeros": -np.zeros(packing.MOST_PLAIN), "records": records, "few": np.ones(2)}
    text = json.dumps(plain(packing.packed(document)))
    assert len(text) < 10_000
    read = json.loads(text)
    packing.unpack(read)
    assert json.dumps(plain(read)) == json.dumps(plain(document))
    assert isinstance(packing.packed({"floats": floats})["floats"], np.ndarray)


def by_hand(data=b"\x01\x02\x03\x00\x01\x00", **fields):
    return {"list": {"type": "uint16", "shape": [3], "packed": b64encode(zlib.compress(data)).decode()} | fields}


def test_the_bytes_are_in_the_order_that_the_manual_gives():
    for document, numbers in (
        (by_hand(), [1, 258, 3]),
        (by_hand(struct.pack("<d", 0.1), type="float64", shape=[1]), [0.1]),
    ):
        packing.unpack(document)
        assert plain(document) == {"list": numbers}


@pytest.mark.parametrize(
    "fields",
    [
        {"type": "object"},
        {"type": ["uint16"]},
        {"shape": 3},
        {"shape": []},
        {"shape": [2]},
        {"shape": [4]},
        {"shape": [10**9, 0]},
        {"shape": [1.5, 2]},
        {"packed": 7},
        {"packed": "é"},
        {"packed": "AAAA"},
        {"packed": by_hand()["list"]["packed"][:-4]},
        {"order": "F"},
    ],
)
def test_a_damaged_array_is_refused(fields):
    with pytest.raises(do.InputError):
        packing.unpack(by_hand(**fields))


def test_arrays_that_would_unpack_to_too_much_are_refused():
    with do.limits(file_bytes=40), pytest.raises(do.LimitError):
        packing.unpack({"records": [by_hand(), by_hand()]})


@pytest.fixture(scope="module")
def found():
    mdp = do.generators.smooth_random_mdp(20, 3)
    return do.regret_constant(mdp, do.generators.smooth_random_structures(mdp)["lipschitz"], tol=0.02)


def test_a_rounded_certificate_is_smaller_and_proves_the_same(found, tmp_path, request):
    whole = found.certificate()
    whole.save(tmp_path / "whole.json")
    request.getfixturevalue("all_is_large")
    rounded = found.certificate()
    rounded.save(tmp_path / "rounded.json")
    assert (tmp_path / "rounded.json").stat().st_size < 0.4 * (tmp_path / "whole.json").stat().st_size

    read = do.Certificate.load(tmp_path / "rounded.json")
    assert (read.lower, read.upper, read.mdp) == (whole.lower, whole.upper, whole.mdp)
    assert do.verify(read)
    assert not do.verify(replace(read, lower=read.lower * 1.001))
    for before, written, after in zip(whole.witnesses, rounded.witnesses, read.witnesses, strict=True):
        assert np.array_equal(written.rows, after.rows)
        assert (after.divergences(read.mdp) <= before.divergences(read.mdp) * (1 + 1e-12)).all()


def test_rows_that_are_not_rounded_come_back_bit_for_bit(found, tmp_path, request):
    whole = found.certificate()
    request.getfixturevalue("all_is_large")
    whole.save(tmp_path / "whole.json")
    for before, after in zip(whole.witnesses, do.Certificate.load(tmp_path / "whole.json").witnesses, strict=True):
        assert np.array_equal(before.rows, after.rows)


@pytest.mark.usefixtures("all_is_large")
def test_changes_are_checked_like_whole_rows(found, tmp_path):
    path = tmp_path / "certificate.json"
    found.certificate().save(path)
    document = json.loads(path.read_text())
    packing.unpack(document)
    document = plain(document)
    table = document["witnesses"]
    table["changes"]["probabilities"] = [change / 2 for change in table["changes"]["probabilities"]]
    path.write_text(json.dumps(document))
    assert "proves nothing" in str(do.verify(path))

    table.update(table["changes"])
    path.write_text(json.dumps(document))
    with pytest.raises(do.InputError, match="both in full"):
        do.Certificate.load(path)
