"""The models in cases/, and their values from a separate, plain implementation."""

import json
from pathlib import Path

import del_opt as do

FOLDER = Path(__file__).parent / "cases"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def arrays(name):
    model = json.loads((FOLDER / f"{name}.json").read_text())
    return model["transitions"], model["rewards"]


def case(name, **options):
    return do.MDP(*arrays(name), **options)


def lipschitz(name):
    return do.Lipschitz(**EXPECTED[name]["lipschitz"])


def having(key):
    return [name for name, values in EXPECTED.items() if key in values]
