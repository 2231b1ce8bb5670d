"""The search of a network that is too large for dense algebra. Its steps are sweeps over the nodes."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from del_opt._support.budget import UNLIMITED, Budget
from del_opt.constants.engine.cutting_planes import cutting_planes
from del_opt.constants.engine.master import MasterLP
from del_opt.constants.engine.rough_master import RoughMaster
from del_opt.constants.separators.travel.root_separator import RootSweeps
from del_opt.constants.separators.travel.single_lifts import SingleLifts
from del_opt.constants.separators.travel.sparse_search import SparseDescent, SparseSearch
from del_opt.errors import SolverError

_AMPLE_WORK = 1.2e7
_FEW_CLASSES = 16
_ROUNDS = 25  # that the upper bound needs
_MOST_ENTRIES = 4e6  # of the potentials of one proof


def sweep(master: MasterLP, singles: SingleLifts, budget: Budget) -> bool:
    """Narrow the master's bounds, and return whether a larger budget would have let it go on.

    The lower bound comes first, and its rates are the start for the upper one.
    """
    with _roughly(master) as rough:
        if not singles.ways:
            singles.master = rough
            cutting_planes(singles, budget.part(0.25))
        rough.solve(budget=budget)
        search = SparseSearch(rough, singles.found, singles.ways)
        descent = SparseDescent(search)
        # The lower bound is the one that is quoted, so it gets most of a small budget.
        share = 0.3 if budget.affords(_AMPLE_WORK) else 0.7
        n_classes = _affordable_classes(search, budget.part(1 - share))
        if n_classes < min(_FEW_CLASSES, search.network.n_nodes):  # So few need little time.
            share = 0.8
        cutting_planes(descent, budget.part(share))
        rough.tighten(budget)

        n_classes = max(n_classes, _affordable_classes(search, budget))
        if n_classes > 20 * _FEW_CLASSES:  # in case the many do not get far
            cutting_planes(RootSweeps(search, 2 * descent.centre, _FEW_CLASSES), budget.part(0.05))
        cutting_planes(RootSweeps(search, 2 * descent.centre, n_classes), budget)
        if not (rough.is_closed or descent.is_done() or budget.is_spent):
            cutting_planes(descent, budget.part(0.85))
            rough.tighten(budget)
        has_finished = descent.is_done() and n_classes == _affordable_classes(search, UNLIMITED)
        return budget.is_spent or bool(singles.waiting) or not has_finished
    return budget.is_spent


@contextmanager
def _roughly(master: MasterLP) -> Iterator[RoughMaster]:
    """A master with no constraints of a user. `master` is offered its bounds, however the search ends."""
    is_same = master.instance.constraints is None

    def report(lower: float, upper: float) -> None:
        master.report(max(lower, master.lower.value), upper if is_same else master.upper.value)

    rough = RoughMaster(replace(master.instance, constraints=None), master.tol, report)
    rough.start_from(master)
    if is_same:
        rough.lower = master.lower
        rough.upper = master.upper
    try:
        with suppress(SolverError):
            yield rough
    finally:
        master.offer_lower(rough.lower)
        master.offer_upper(rough.upper)


def _affordable_classes(search: SparseSearch, budget: Budget) -> int:
    """Single roots are far tighter, and each takes only part of the work, so they are taken a little early."""
    n_nodes = search.network.n_nodes
    work = _ROUNDS * RootSweeps.work_of_class(search)
    if n_nodes**2 <= _MOST_ENTRIES and budget.affords(n_nodes * work / 3):
        return n_nodes
    n_classes = 1
    while 2 * n_classes * n_nodes <= _MOST_ENTRIES and budget.affords(2 * n_classes * work):
        n_classes *= 2
    return n_classes
