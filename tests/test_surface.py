"""What a release promises, and where the settings are written down.

surface.txt has a line for each command, function, tool, route and setting, with its arguments. A number
gives an argument's place, and `!` marks one that is required.
`python tests/test_surface.py` adds what is new.
"""

import ast
import inspect
import re
from dataclasses import fields
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

import anyio
import click
import pytest

import autoctx
from autoctx.cli.main import app
from autoctx.core import known
from autoctx.core.model import Caps, Role, Spend
from autoctx.core.options import RunOptions
from autoctx.core.settings import PREFIX, Settings
from autoctx.core.verdict import Verdict
from autoctx.core.workspace import Workspace
from autoctx.providers import routing
from autoctx.reports.result import RunResult
from autoctx.serve.http import create_app
from autoctx.serve.mcp import Server

ROOT, PINNED = Path(__file__).parents[1], Path(__file__).with_name("surface.txt")
READERS = {"find", "text", "number", "flag", "_needed", "one", "several"}
NO_SETTINGS = {"XDG_DATA_HOME", f"{PREFIX}CAMPAIGN_AUDITOR"}


def commands(command=app, name="autoctx"):
    words, place = set(), 0
    for parameter in command.params:
        if isinstance(parameter, click.Argument):
            place += 1
            words.add(f"{place}{'!' * parameter.required}")
        else:
            words |= {flag + "!" * parameter.required for flag in parameter.opts + parameter.secondary_opts}
            words |= {f"{parameter.opts[0]}={choice}" for choice in getattr(parameter.type, "choices", ())}
    yield name, words
    for word in command.list_commands(None) if isinstance(command, click.Group) else ():
        yield from commands(command.commands[word], f"{name} {word}")


def python_names():
    for name in autoctx.__all__:
        value, words = getattr(autoctx, name), set()
        if inspect.isclass(value):
            words = {member for member in vars(value) if not member.startswith("_")}
        else:
            for place, one in enumerate(inspect.signature(value).parameters.values(), 1):
                stars = {one.VAR_POSITIONAL: "*", one.VAR_KEYWORD: "**"}.get(one.kind)
                placed = f"{place}=" * (one.kind != one.KEYWORD_ONLY)
                words.add(stars or placed + one.name + "!" * (one.default is one.empty))
        yield f"python {name}", words
    yield "python keywords of improve", set(RunOptions.__annotations__)
    for result in (RunResult, Verdict, Spend):
        yield f"fields of {result.__name__}", {field.name for field in fields(result)}


def served():
    with TemporaryDirectory() as folder:
        tools = anyio.run(Server(Path(folder), Caps()).list_tools)
        paths = create_app(Workspace(folder)).openapi()["paths"]
    for tool in tools:
        required = tool.input_schema.get("required", ())
        yield (
            f"mcp {tool.name}",
            {name + "!" * (name in required) for name in tool.input_schema["properties"]},
        )
    for path, methods in paths.items():
        for method, route in methods.items():
            asked = [one for one in route.get("parameters", ()) if one["in"] == "query"]
            yield f"{method.upper()} {path}", {one["name"] + "!" * one["required"] for one in asked}


@cache
def settings():
    """Routing builds its names, so it is watched at work. The others stand in the source."""
    names = set()

    class Watched(Settings):
        def variable(self, *asked):
            names.update(asked)
            return super().variable(*asked)

    given = {"AGENT_DEFAULT_MODEL": "m", "AGENT_BASE_URL": "http://127.0.0.1:1/v1"}
    for provider, vendor in routing.VENDORS.items():
        for role in get_args(Role):
            chosen = {PREFIX + name: value for name, value in (given | {"AGENT_PROVIDER": provider}).items()}
            if vendor.base_url:
                del chosen[f"{PREFIX}AGENT_BASE_URL"]
            watched = Watched(chosen | ({vendor.key_variable: "key"} if vendor.key_variable else {}))
            routing.api_key(watched, routing.resolve(watched, role, {})[0])

    for file in Path(autoctx.__file__).parent.rglob("*.py"):
        source = file.read_text(encoding="utf-8")
        if "settings" not in source and "PREFIX" not in source:
            continue
        names.update(PREFIX + name for name in re.findall(r'f"\{PREFIX\}([A-Z_]+)"[,)\n]', source))
        names.update(
            PREFIX + getattr(known, name).name for name in re.findall(r"\bknown\.([A-Z_]{4,})\b", source)
        )
        for call in (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)):
            reader = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
            if reader in (*READERS, "variable"):
                words = [word.value for word in call.args if isinstance(getattr(word, "value", None), str)]
                prefix = PREFIX * (reader != "variable")
                names.update(prefix + word for word in words if re.fullmatch(r"[A-Z]+(_[A-Z]+)+", word))
    return names - NO_SETTINGS


def surface():
    found = dict([*commands(), *python_names(), *served()])
    found["providers"] = set(routing.PROVIDERS)
    found["plugins"] = {point.name for point in entry_points(group="autoctx.scenarios")}
    return found | {f"setting {name}": set() for name in settings()}


def pinned():
    lines = (line.partition(":") for line in PINNED.read_text(encoding="utf-8").splitlines())
    return {name: set(words.split()) for name, _, words in lines}


def breaks(promised, today):
    found = [f"{name} has gone" for name in promised.keys() - today.keys()]
    for name in promised.keys() & today.keys():
        offered = {word.rstrip("!") for word in today[name]}
        found += [f"{name} has lost {word}" for word in promised[name] if word.rstrip("!") not in offered]
        found += [f"{name} now needs {word}" for word in today[name] - promised[name] if word.endswith("!")]
    return sorted(found)


@pytest.mark.long
def test_nothing_that_was_released_has_gone_or_needs_more():
    assert len(pinned()) > 200
    assert breaks(pinned(), surface()) == []


def test_a_removal_or_a_new_demand_is_a_break_and_an_addition_is_none():
    promised = {"run": {"1!", "--seed"}, "stop": set()}
    assert breaks(promised, {"run": {"1", "--seed", "--new"}, "stop": set(), "new": {"1!"}}) == []
    assert breaks(promised, {"run": {"1!", "--new!"}}) == [
        "run has lost --seed",
        "run now needs --new!",
        "stop has gone",
    ]


def general(names):
    """Without the prefix, and with one word for every role and tier."""
    roles = "|".join(sorted((role.upper() for role in get_args(Role)), key=len, reverse=True))
    parts = (
        "PROVIDER|BASE_URL|API_KEY|PROVIDER_HOSTING|PROVIDER_CAPABILITY|EFFORT|TEMPERATURE|MAX_OUTPUT_TOKENS"
    )
    by_role = rf"^({roles})(?=_({parts})$)|(?<=^MODEL_)({roles})$"
    bare = (re.sub(by_role, "<ROLE>", name.removeprefix(PREFIX)) for name in names)
    return {re.sub("(?<=^MODEL_TIER_)(FAST|MID_TIER|FRONTIER)$", "<TIER>", name) for name in bare}


def test_the_example_env_file_and_the_manual_list_exactly_the_settings_that_are_read():
    example = re.findall(r"^(?:# )?([A-Z_]+)=", (ROOT / ".env.example").read_text(), re.MULTILINE)
    manual = re.findall(r"`([A-Z_<>]{5,})`", (ROOT / "docs/settings.md").read_text(encoding="utf-8"))
    roles = {role.upper() for role in get_args(Role)}
    assert set(example) <= settings()
    assert general(example) == general(settings()) - {"DEBUG"}  # read before `.env` is
    assert general(set(manual) - roles - {PREFIX, "PATH"}) == general(settings())


if __name__ == "__main__":
    today = surface()
    if broken := breaks(pinned(), today):
        raise SystemExit("\n".join(broken))
    PINNED.write_text("".join(" ".join([f"{name}:", *sorted(today[name])]) + "\n" for name in sorted(today)))
