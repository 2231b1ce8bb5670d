"""The manual's studies of a queue and a shop, against constants found without the library."""

import re
from pathlib import Path

import numpy as np
import pytest

import del_opt as do
from del_opt import generators
from tests.generators.by_hand import censored_constant, queue_constant

ROOT = Path(__file__).parents[2]
QUEUE = {"arrival": 3, "services": [4, 5], "cost": 3, "holding": 0.6, "uniformisation": 20}
OVERLOADED = {"arrival": 0.3, "services": [0.2, 0.25], "cost": 4e8, "holding": 1e8, "uniformisation": 1}


@pytest.mark.parametrize(
    ("name", "page"),
    [
        ("study_queue", "zoo.md"),
        ("study_demand", "zoo.md"),
        ("study_horizon", "episodes.md"),
        ("study_puddle", "studies.md"),
        ("study_sysadmin", "factored.md"),
    ],
)
def test_a_study_in_the_manual_is_its_script(name, page):
    script = (ROOT / "models" / f"{name}.py").read_text(encoding="utf-8").partition('"""\n\n')[2]
    assert f"```python\n{script}```" in (ROOT / "docs" / page).read_text(encoding="utf-8").replace(" no-run", "")


def test_a_tiny_puddle_study_writes_its_figure_and_its_table_in_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = (ROOT / "models" / "study_puddle.py").read_text(encoding="utf-8")
    tiny, count = re.subn(r'\{"n": .*\}, time_limit=\d+', '{"n": [2, 3]}, time_limit=0.2', script)
    assert count == 1
    names = {}
    exec(tiny, names)
    for _, rows in names["table"].groupby("n"):
        assert rows.lower.is_monotonic_decreasing
        assert rows.upper.is_monotonic_decreasing
    assert (tmp_path / "study_puddle.png").stat().st_size
    assert (tmp_path / "study_puddle.tex").read_text().count(r"\\") == 3


@pytest.mark.parametrize(("n_states", "queue"), [(3, QUEUE), (4, QUEUE), (12, QUEUE), (14, QUEUE), (6, OVERLOADED)])
def test_the_queue_agrees_with_a_scan_of_its_fast_rate(n_states, queue):
    known = generators.service_rate_control_structures(n_states, **queue)["parametric"]
    result = do.regret_constant(generators.service_rate_control(n_states, **queue), known)
    assert (result.lower, result.upper) == pytest.approx([queue_constant(n_states, **queue)] * 2, rel=3e-4)


@pytest.mark.parametrize(
    ("demand", "price", "unit"),
    [([0.1, 0.2, 0.3, 0.2, 0.1, 0.1], 1, 1), (np.random.default_rng(4).dirichlet(np.ones(4)), 0.9, 1e9)],
)
def test_censored_sales_cost_what_the_closed_form_says_and_seen_demand_nothing(demand, price, unit):
    def constant(censored):
        shop = {"demand": demand, "price": price * unit, "cost": 0.5 * unit, "holding": 0.25 * unit}
        shop |= {"capacity": len(demand) - 1, "censored": censored}
        return do.regret_constant(generators.inventory(**shop), generators.inventory_structures(**shop)["parametric"])

    sales = constant(censored=True)
    expected = unit * censored_constant(demand, price, 0.5, 0.25)
    assert (sales.lower, sales.upper) == pytest.approx((expected, expected), rel=2e-4)
    assert constant(censored=False).upper == 0
