from collections import Counter

import matplotlib
import matplotlib.pyplot as plt
import pytest

from del_opt._support.compiled import LightLoop

matplotlib.use("Agg")
LightLoop.may_wait = False  # The suite compiles nearly everything in the end.


def pytest_addoption(parser):
    parser.addoption("--all-cases", action="store_true", help="leave out nothing that is marked slow or many_cases")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--all-cases"):
        return
    seen = Counter()
    kept, left_out = [], []
    for item in items:
        test = (item.path, getattr(item, "originalname", item.name))
        is_left_out = item.get_closest_marker("slow") or (item.get_closest_marker("many_cases") and seen[test] % 3)
        (left_out if is_left_out else kept).append(item)
        seen[test] += 1
    config.hook.pytest_deselected(items=left_out)
    items[:] = kept


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")
