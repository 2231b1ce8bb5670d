"""The `del-opt` command. Commands reach the library through `del_opt`'s lazy names, so --help stays quick."""

import atexit
import gc
import sys
import warnings
from typing import Annotated, Any

import typer

import del_opt as do
from del_opt.cli import constants, samples, simulate, sweep

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
COMMANDS = (constants.bound, samples.samples, constants.compare, constants.check, constants.verify)
for command in (*COMMANDS, simulate.simulate, sweep.sweep):
    app.command()(command)


@app.callback()
def options(
    context: typer.Context,
    limit: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Change a size limit. May be repeated.")
    ] = None,
) -> None:
    """How much regret must any learner pay on this MDP, given what it knows of its structure?"""
    overrides = {}
    try:
        for setting in limit or []:
            name, most = setting.split("=")
            overrides[name] = float(most)
    except ValueError:
        raise do.InputError("--limit takes NAME=VALUE, such as --limit cone_pairs=2000") from None
    context.with_resource(do.limits(**overrides))


def main() -> None:
    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        print(f"warning: {message}", file=sys.stderr)

    # The libraries load many lasting objects, and searching them for garbage takes a fifth of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    warnings.showwarning = show
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="del-opt")
    except do.DelOptError as error:
        sys.exit(f"error: {error}")
    except MemoryError:
        sys.exit("error: out of memory; try a smaller model or a cheaper method")
