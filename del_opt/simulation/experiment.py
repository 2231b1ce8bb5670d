"""Several agents over many seeds, in parallel."""

import warnings
from collections.abc import Iterable, Mapping
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from del_opt._support.arrays import integer
from del_opt._support.parallel import run_tasks
from del_opt._support.progress import progress_bar
from del_opt._support.size_limits import listed_within
from del_opt.agent.algorithm import PHASES
from del_opt.agent.learner import DEL
from del_opt.episodic import Episodic
from del_opt.errors import DelOptWarning, InputError
from del_opt.model.mdp import MDP
from del_opt.simulation.run import Run, checked_horizon
from del_opt.simulation.simulate import is_agent, played, simulate

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Experiment:
    """The runs of several agents on one MDP.

    Attributes:
        mdp: the MDP that they played; for an `Episodic`, its loop.
        runs: from each agent's name to a `Run` for each seed, in the order of the seeds.
    """

    mdp: MDP
    runs: Mapping[str, tuple[Run, ...]]

    def summary(self) -> "pd.DataFrame":
        """Return a DataFrame with a row for each agent: its final regret, its speed, and its oracle's record.

        `pseudo_regret` is the mean of Σ δ(X_t, A_t) over the seeds, and `standard_error` and `percentile_95` are of
        that sum too. `regret` and `oracle_calls` are means, and `oracle_failures` is a total.
        """
        import pandas as pd

        rows = []
        for name, runs in self.runs.items():
            totals = pd.Series([run.pseudo_regret[-1] for run in runs])
            seconds = max(np.median([run.seconds for run in runs]), 1e-6)
            rows.append(
                {
                    "agent": name,
                    "runs": len(runs),
                    "pseudo_regret": totals.mean(),
                    "standard_error": totals.sem(),
                    "percentile_95": totals.quantile(0.95),
                    "regret": np.mean([run.regret[-1] for run in runs]),
                    "steps_a_second": runs[0].steps[-1] / seconds,
                    "oracle_calls": np.mean([run.oracle_calls for run in runs]),
                    "oracle_failures": sum(run.oracle_failures for run in runs),
                }
            )
        return pd.DataFrame(rows)

    def phases(self) -> "pd.DataFrame":
        """Return a DataFrame with a row for each DEL agent and phase: the mean steps and pseudo-regret."""
        import pandas as pd

        rows = []
        for name, runs in self.runs.items():
            if not runs[0].phase_steps:
                continue
            for phase in PHASES:
                totals = [(run.phase_steps[phase], run.phase_regret[phase]) for run in runs]
                steps, pseudo_regret = np.mean(totals, axis=0)
                rows.append((name, phase, steps, pseudo_regret))
        return pd.DataFrame(rows, columns=["agent", "phase", "steps", "pseudo_regret"])

    def curves(self) -> "pd.DataFrame":
        """Return a DataFrame of the pseudo-regret and the regret, with a row for each agent, seed and recorded step."""
        import pandas as pd

        tables = (
            {
                "agent": name,
                "seed": run.seed,
                "step": run.steps,
                "pseudo_regret": run.pseudo_regret,
                "regret": run.regret,
            }
            for name, runs in self.runs.items()
            for run in runs
        )
        return pd.concat(map(pd.DataFrame, tables), ignore_index=True)

    def __repr__(self) -> str:
        return self.summary().to_string(index=False)


def experiment(
    mdp: MDP | Episodic,
    agents: Any,
    horizon: int,
    seeds: int | Iterable[int] = 20,
    *,
    workers: int = 1,
    client: Any = None,
    start: int | None = None,
    points: int = 200,
    progress: bool | None = None,
) -> Experiment:
    """Return an `Experiment` with the run of `simulate` for every agent and seed.

    A seed gives the same run with any number of workers.

    Args:
        agents: {name: agent}, or one agent. Each run gets a copy, or calls it if it is a function that makes one.
            A `DEL` that has already learnt is refused.
        seeds: the seeds, or how many to count from 0.
        workers: local processes; -1 uses every core.
        client: a `dask.distributed.Client`, in place of `workers`.
    """
    loop = played(mdp)
    named = _named(agents)
    listed = seeds if isinstance(seeds, Iterable) else range(integer(seeds, "seeds"))
    chosen = [integer(seed, "a seed", least=0) for seed in listed_within("tasks", listed)]
    if not named or not chosen or len(set(chosen)) < len(chosen):
        raise InputError("an experiment needs at least one agent and one seed, and no seed twice")
    for name, agent in named.items():
        if not (is_agent(agent) or callable(agent)):
            raise InputError(
                f"{name!r} must be a DEL, an agent with reset, play and update, or a function that makes one"
            )
        _require_unused(name, agent)

    # Seed by seed, so that an agent that does not fit the MDP is found out early.
    tasks = [(name, seed) for seed in chosen for name in named]
    one_run = partial(_one_run, mdp, named, checked_horizon(horizon), start, points)
    runs = {}
    messages = {}
    with (
        progress_bar("Runs", len(tasks), progress) as update,
        closing(run_tasks(one_run, tasks, workers=workers, client=client)) as results,
    ):
        for position, (run, warned) in results:
            runs[tasks[position]] = run
            messages[tasks[position]] = warned
            update()

    for name in named:
        _pass_on_warnings(name, {seed: messages[name, seed] for seed in chosen})
    return Experiment(loop, {name: tuple(runs[name, seed] for seed in chosen) for name in named})


def _named(agents: Any) -> dict[str, Any]:
    if isinstance(agents, Mapping):
        return dict(agents)
    name = type(agents).__name__ if is_agent(agents) else "agent"
    return {name: agents}


def _require_unused(name: str, agent: Any) -> None:
    if isinstance(agent, DEL) and agent.steps:
        raise InputError(
            f"{name!r} has already learnt from {agent.steps:,} steps, whose regret the experiment would not count. "
            "Give it a new agent; to let this one go on, use simulate."
        )


def _pass_on_warnings(name: str, by_seed: dict[int, list[str]]) -> None:
    """The first run that warned speaks for all of an agent's runs."""
    seeds = [seed for seed, messages in by_seed.items() if messages]
    if not seeds:
        return
    where = f"{name} warned in {len(seeds)} of {len(by_seed)} runs. With seed {seeds[0]}"
    for message in by_seed[seeds[0]]:
        warnings.warn(f"{where}: {message}", DelOptWarning, stacklevel=3)


def _one_run(
    mdp: MDP | Episodic, agents: dict[str, Any], horizon: int, start: int | None, points: int, task: tuple[str, int]
) -> tuple[Run, list[str]]:
    """The run and its warnings, which a worker could not show."""
    name, seed = task
    with warnings.catch_warnings(record=True, action="always", category=DelOptWarning) as caught:
        agent = deepcopy(agents[name]) if is_agent(agents[name]) else agents[name]()
        _require_unused(name, agent)
        run = simulate(mdp, agent, horizon, seed, start=start, points=points, progress=False)
    return run, list(dict.fromkeys(str(warning.message) for warning in caught))
