"""What all commands share: the root group, their flags, and how they print.

Results go to stdout, and progress and errors to stderr. Commands reach their work through `autoctx` and
`api`, which import it late, so that each starts at once.
"""

import json
import pkgutil
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict
from importlib import import_module
from types import UnionType
from typing import TYPE_CHECKING, Any, Literal, TextIO, TypeVar, Union, get_args, get_origin

import click
from click import Group, argument, option

from autoctx import cli
from autoctx.core.options import Limits, Option, declared
from autoctx.core.text import flag
from autoctx.core.workspace import Workspace
from autoctx_runtime.errors import InputError

if TYPE_CHECKING:
    from autoctx.reports.files import Listener
    from autoctx.store.database import Database

Result = TypeVar("Result")
Command = TypeVar("Command", bound=Callable[..., Any])
WITHOUT_COMMANDS = ("display", "moved")


class Commands(Group):
    """The commands, which each module of this package adds as it is imported.

    The modules are imported only when a command is missing, so that `status` need not wait for them all.
    """

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.commands:
            self.list_commands(ctx)
        return super().get_command(ctx, cmd_name)

    def list_commands(self, ctx: click.Context) -> list[str]:
        for module in pkgutil.iter_modules(cli.__path__):
            if module.name not in WITHOUT_COMMANDS:
                import_module(f"{cli.__name__}.{module.name}")
        return super().list_commands(ctx)


app = Commands(
    "autoctx",
    help="Improves an agent from scored attempts, and serves a change only when a matched trial proves it.",
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
)
as_json = option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
run_id = argument("run_id", metavar="RUN")
scenario = argument("scenario")
generation = option("--generation", type=int, help="A generation's number. Default: the latest.")


def bundle(default: str) -> Callable[[Command], Command]:
    help = f"Which bundle; none is the baseline. Default: {default}."
    return option("--bundle", default=default, metavar="served|draft|none|DIGEST", help=help)


def together(*flags: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def add(command: Command) -> Command:
        for decorate in reversed(flags):
            command = decorate(command)
        return command

    return add


def flags(options: type, only: str = "", without: str = "") -> Callable[[Command], Command]:
    """Give a command the flags that a class of `core/options.py` declares, or those named in `only`."""
    wanted = set(only.split() or declared(options)) - set(without.split())
    return together(
        *(_flag(name, *one) for name, one in declared(options).items() if name in wanted and one[1].help)
    )


def _flag(name: str, kind: Any, about: Option, required: bool) -> Callable[[Any], Any]:
    multiple = get_origin(kind) is Sequence
    if multiple or get_origin(kind) in (Union, UnionType):
        kind = get_args(kind)[0]
    default = "" if about.default in (None, "") or kind is bool else f" Default: {about.default}."
    settings: dict[str, Any] = {
        "help": about.help + " Repeatable." * multiple + default,
        "required": required,
    }
    if kind is bool:
        return option(f"{flag(name)}/{flag(f'no_{name}')}", default=None, **settings)
    choices = "|".join(get_args(kind)) if get_origin(kind) is Literal else ""
    number: dict[str, Any] = {"type": kind} if kind in (int, float) else {}
    metavar = about.metavar or choices or None
    if metavar == "COL" and not multiple:
        multiple, settings["callback"] = True, _one_column
    return option(*about.also, flag(name), name, multiple=multiple, metavar=metavar, **number, **settings)


def _one_column(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> str | None:
    """Refuse a second column. `--input` takes several, and click would keep only the last in silence."""
    if len(set(given)) > 1:
        fields = ' For several fields, fill one column with JSON, as in {"team": "billing", "urgent": true}.'
        raise InputError(f"{parameter.opts[0]} takes one column.{fields * (parameter.name == 'expected')}")
    return given[0] if given else None


limits = flags(Limits)
routing = together(
    option("--file", "files", multiple=True, metavar="PATH", help="A file at hand. Repeatable."),
    option("--event", default="", help="What has just happened, such as pre-commit."),
    option("--subtask", default="", help="The subtask at hand."),
)
data = option(
    "--data", metavar="FILE", help="A file of other rows to score. Default: all that no run has sealed."
)


def harmless(text: str) -> str:
    """Replace control characters, so that agents' text cannot steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)


def say(lines: Iterable[str], stream: TextIO | None = None) -> None:
    for line in lines:
        print(harmless(line), file=stream, flush=True)


def say_json(value: object) -> None:
    print(json.dumps(value, default=asdict, allow_nan=False), flush=True)


def show(as_json: bool, value: object, lines: Iterable[str]) -> None:
    if as_json:
        say_json(value)
    else:
        say(lines)


def progress(*, by_run: bool = False) -> AbstractContextManager["Listener"]:
    """Yield a listener that shows the work's progress. With `by_run`, each line names its scenario."""
    from autoctx.cli.display import displayed  # rich is slow to import

    return displayed(by_run)


def fail(message: str, code: int) -> int:
    as_json = "--json" in sys.argv or "--ndjson" in sys.argv
    print(json.dumps({"error": message}) if as_json else harmless(f"Error: {message}"), file=sys.stderr)
    return code


def opened() -> tuple[Workspace, "Database"]:
    """Return the workspace in the current folder, and its database."""
    from autoctx.store.database import Database  # `--help` does without DuckDB

    workspace = Workspace()
    return workspace, Database.of(workspace)


def watched(operation: Callable[..., Result], *arguments: object, **options: object) -> Result:
    """Call an operation that takes `on_event`, and show its progress meanwhile."""
    with progress() as listener:
        return operation(*arguments, on_event=listener, **options)
