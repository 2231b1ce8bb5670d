"""The public interface as plain values: names, members, signatures and the commands' flags."""

import dataclasses
import enum
import inspect

import typer

import del_opt as do
from del_opt.cli import app
from tests.released import studies


def signature(function):
    """Each parameter's name, kind and default."""
    found = inspect.signature(function).parameters.values()
    return [[each.name, each.kind.name, None if each.default is each.empty else repr(each.default)] for each in found]


def members(kind):
    """The public members of a class, with the signatures of its constructor and methods."""
    if issubclass(kind, enum.Enum):
        return {each.name: each.value for each in kind}
    own = [base for base in kind.__mro__ if base.__module__.startswith("del_opt")]
    names = {name for base in own for name in (*vars(base), *inspect.get_annotations(base)) if name[0] != "_"}
    found = {name: signature(one) if callable(one := getattr(kind, name, None)) else None for name in names}
    if kind.__name__ in do.__all__ and (dataclasses.is_dataclass(kind) or "__init__" in vars(kind)):
        found["__init__"] = signature(kind)
    return dict(sorted(found.items()))


def returned_classes():
    """The classes that have no public name, but whose objects public functions return."""
    import pandas as pd

    mdp = do.generators.bandit(studies.ARMS)
    k, runs = do.regret_constant(mdp), do.experiment(mdp, do.DEL(1, 3), 10, 1)
    log = pd.DataFrame({"state": 0, "action": [0, 1] * 40, "reward": [0.2, 0.7] * 40, "next_state": 0})
    nearest = do.nearest_model_programme(mdp, None, 0, 0)
    objects = [
        *(k.diagnosis, k.programme, k.programme.solve(), k.witnesses[0], do.verify(k.certificate())),
        *(nearest, nearest.solve(), do.paper_bounds(mdp), do.gradient(mdp), do.reward_margins(mdp)),
        *(runs, runs.runs["DEL"][0], do.estimate_mdp(log), do.resample_constant(log, resamples=2)),
        do.least_lipschitz_constants(mdp, [0], [0, 1, 2]),
        do.run_in_gymnasium(do.to_gymnasium(mdp), do.DEL(1, 3), 5),
    ]
    return [type(each) for each in objects]


def flags(command):
    found = {}
    for each in command.params:
        default = each.default if isinstance(each.default, str | int | float) else None
        found[each.name] = {"flags": sorted(each.opts), "default": default, "required": each.required}
    return found


def interface():
    named = {name: getattr(do, name) for name in do.__all__}
    for module in ("generators", "plots"):
        named |= {f"{module}.{name}": getattr(named[module], name) for name in named[module].__all__}
    classes = {name: one for name, one in named.items() if inspect.isclass(one)}
    commands = typer.main.get_command(app)
    return {
        "functions": {name: signature(one) for name, one in named.items() if inspect.isfunction(one)},
        "classes": {
            name: members(one) for name, one in (classes | {c.__name__: c for c in returned_classes()}).items()
        },
        "bases": {
            name: [base.__name__ for base in one.__mro__ if base.__name__ in classes] for name, one in classes.items()
        },
        "commands": {"": flags(commands)} | {name: flags(one) for name, one in commands.commands.items()},
    }
