import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

MODELS = Path(__file__).parents[2] / "models"


@pytest.fixture
def study(tmp_path):
    def run(name, **size):
        table = runpy.run_path(MODELS / f"{name}.py")["study"](tmp_path, **size)
        assert {path.name for path in tmp_path.iterdir()} == {f"{name}.csv", f"{name}.png"}
        return table

    yield run
    plt.close("all")


def exact(table, parameter):
    return table[table.method == "exact"].pivot(index=parameter, columns="structure", values="value")


def test_k_is_linear_in_the_states_without_structure_and_flat_with_it(study):
    k = exact(study("study_states", sizes=(8, 16)), "n_states")
    growth = k.loc[16] / k.loc[8]
    assert (growth.unstructured, growth.tied) == pytest.approx((2, 1))
    assert growth.lipschitz < 1.05


def test_k_rises_with_the_lipschitz_constant_to_its_value_without_structure(study):
    k = exact(study("study_lipschitz", n_states=6, count=3), "L")
    assert k.lipschitz.iloc[0] < 0.9 * k.lipschitz.iloc[1] < k.lipschitz.iloc[2]
    assert k.lipschitz.iloc[-1] == pytest.approx(k.unstructured.iloc[-1], rel=2e-4)


def test_k_peaks_where_the_policy_changes(study):
    table = study("study_mixing", count=4)
    assert set(table[table.policy_change].epsilon) == {0.375, 0.625}
    assert np.all(exact(table, "epsilon").idxmax() == 0.375)
