"""Writes the manual's reference of commands, Python functions and settings, from their declarations.

`make generate` runs it, and tests/test_docs.py fails when a page is stale.
"""

import ast
import inspect
import re
from collections.abc import Iterator
from pathlib import Path

import click

import autoctx
from autoctx.cli.main import app
from autoctx.core import known

DOCS = Path(__file__).parent
NOTICE = "<!-- Written by `make generate`. Do not edit. -->"
COMMANDS = """# Commands

Every command and flag, as `autoctx COMMAND --help` gives them.
[The glossary](glossary.md) explains the words.

Each command works on [the workspace](workspace.md), which is the current folder.
Each takes `--json`, and then prints its result as one JSON value.
[Runs and money](runs.md#output-and-exit-status) has the exit statuses.
"""
FUNCTIONS = """# Python functions

These are the functions of `import autoctx`. [From Python](python.md) shows them in use.
`**options` and the like stand for the flags of [the matching command](commands.md), such as `max_usd=5`.
"""


def escaped(text: str) -> str:
    """Make one line of Markdown that shows the text as it is, and can stand in a table."""
    parts = " ".join(text.split()).split("`")
    parts[::2] = [re.sub(r"([*<\[])", r"\\\1", part) for part in parts[::2]]
    return "`".join(parts).replace("|", r"\|")


def commands(group: click.Group, path: str = "") -> Iterator[tuple[str, click.Command]]:
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{path}{name} ")
        elif command and not command.hidden:
            yield path + name, command


def flag_rows(command: click.Command) -> list[str]:
    records = (parameter.get_help_record(click.Context(command)) for parameter in command.params)
    shown = [record for record in records if record and record[0].startswith("-") and record[0] != "--json"]
    return [f"| {escaped(f'`{flag}`')} | {escaped(meaning)} |" for flag, meaning in shown]


def commands_page() -> list[str]:
    every = dict(commands(app))
    lines = [COMMANDS, "| Command | Does |", "|---|---|"]
    for name, command in every.items():
        does = escaped(command.get_short_help_str(limit=200))
        lines.append(f"| [`{name}`](#{name.replace(' ', '-')}) | {does} |")
    for name, command in every.items():
        usage = " ".join(command.collect_usage_pieces(click.Context(command)))
        lines += ["", f"## {name}", "", "```text", f"autoctx {name} {usage}", "```"]
        for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
            lines += ["", escaped(paragraph)]
        if rows := flag_rows(command):
            lines += ["", "| Flag | Meaning |", "|---|---|", *rows]
    return lines


def parameters(function: ast.FunctionDef | ast.AsyncFunctionDef) -> str:
    """Return them as they are written, without their types, which differ in print between Pythons."""
    for node in ast.walk(function.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    return ast.unparse(function.args)


def functions_page() -> list[str]:
    table = Path(autoctx.__file__).with_suffix(".pyi").read_text(encoding="utf-8")
    lines = [FUNCTIONS.rstrip()]
    for name in sorted(re.findall(r" as (\w+)$", table, re.MULTILINE)):
        if inspect.isfunction(function := getattr(autoctx, name)):
            node = ast.parse(inspect.getsource(function)).body[0]
            assert isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
            call = "await " * isinstance(node, ast.AsyncFunctionDef) + f"autoctx.{name}({parameters(node)})"
            lines += ["", f"## {name}", "", "```text", call, "```"]
            for paragraph in filter(None, (inspect.getdoc(function) or "").split("\n\n")):
                lines += ["", escaped(paragraph)]
    return lines


def setting_row(setting: known.Known) -> str:
    default = str(setting.default).lower() if isinstance(setting.default, bool) else setting.default
    shown = f"`{default:g}`" if isinstance(default, int | float) else default and f"`{default}`"
    return f"| `{setting.name}` | {setting.otherwise or shown} | {setting.meaning} |\n"


def settings_page() -> str:
    """Return the page as it is written, with the table that follows its notice made anew."""
    declared = [value for value in vars(known).values() if isinstance(value, known.Known)]
    table = "| Name | Default | Meaning |\n|---|---|---|\n" + "".join(map(setting_row, declared))
    page = (DOCS / "settings.md").read_text(encoding="utf-8")
    return re.sub(r"(?<=-->\n\n)(\|.*\n)+", lambda _: table, page)


def files() -> dict[Path, str]:
    pages = {"commands.md": commands_page(), "functions.md": functions_page()}
    whole = {DOCS / name: "\n".join([NOTICE, "", *lines, ""]) for name, lines in pages.items()}
    return whole | {DOCS / "settings.md": settings_page()}


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
