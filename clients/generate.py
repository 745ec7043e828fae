"""Writes what the npm packages take from the engine: its version, its API, its flags and its Unicode tables.

`make generate` runs it, and tests/test_versions.py fails when a file is stale.
"""

import json
import subprocess
import sys
import tempfile
from itertools import groupby
from pathlib import Path

import click
import regex

from autoctx.cli import runs
from autoctx.core.workspace import Workspace
from autoctx.serve.http import create_app
from autoctx_runtime import version
from autoctx_runtime.text import UNSPACED

CLIENTS = Path(__file__).parent
GENERATED = CLIENTS / "typescript/src/generated"
NOTICE = "// Written by `make generate`. Do not edit.\n\n"


def version_module() -> str:
    names = ("VERSION", "API", "VERSION_HEADER", "API_HEADER")
    return "".join(f"export const {name} = {json.dumps(getattr(version, name))};\n" for name in names)


def api_module() -> str:
    with tempfile.TemporaryDirectory() as folder:
        described = json.dumps(create_app(Workspace(folder)).openapi())
    # Without the flag, a request would have to give each field that has a default.
    command = [
        str(CLIENTS / "typescript/node_modules/.bin/openapi-typescript"),
        "--default-non-nullable=false",
    ]
    done = subprocess.run(command, input=described, stdout=subprocess.PIPE, encoding="utf-8", check=True)
    return done.stdout[done.stdout.index("export interface paths") :]


def _type_of(option: click.Option) -> str:
    is_number = isinstance(option.type, click.types.IntParamType | click.types.FloatParamType)
    one = "boolean" if option.is_flag else "number" if is_number else "string"
    return f"{one} | readonly {one}[]" if option.multiple and not option.callback else one


def flags_module() -> str:
    lines = []
    for name, command in (("RunFlags", runs.run), ("ResumeFlags", runs.resume)):
        lines.append(f"export interface {name} {{")
        for option in command.params:
            if not isinstance(option, click.Option) or option.hidden:
                continue
            if option.name not in ("scenario", "dry_run", "as_json", "help"):
                flag = next(one for one in option.opts[::-1] if one.startswith("--"))
                key = regex.sub("-(.)", lambda letter: letter[1].upper(), flag[2:])
                lines += [f"  /** {option.help} */", f"  {key}?: {_type_of(option)} | undefined;"]
        lines += ["}", ""]
    return "\n".join(lines)


def _ranges(pattern: str, among: str) -> str:
    points = enumerate(map(ord, regex.findall(f"(?V1){pattern}", among)))
    runs = ([point for _, point in run] for _, run in groupby(points, lambda pair: pair[1] - pair[0]))
    return "".join(rf"\u{{{run[0]:x}}}" + rf"-\u{{{run[-1]:x}}}" * (len(run) > 1) for run in runs)


def scripts_module() -> str:
    """Spell out what `regex` takes for a syllable, since each release of Node has its own idea of that."""
    everything = "".join(map(chr, range(sys.maxunicode + 1)))
    unspaced = "".join(regex.findall(f"[{UNSPACED}]", everything))
    classes = {
        "UNSPACED": f"[{UNSPACED}]",
        "ATTACHED": r"[\p{GCB=Extend}\p{GCB=SpacingMark}]",
        "CONSONANT": r"\p{InCB=Consonant}",
        "LINKER": r"\p{InCB=Linker}",
        "EXTENDER": r"\p{InCB=Extend}",
    }
    return "".join(
        f"export const {name} = {json.dumps(_ranges(pattern, unspaced))};\n"
        for name, pattern in classes.items()
    )


def files() -> dict[Path, str]:
    modules = {"version": version_module, "api": api_module, "flags": flags_module, "scripts": scripts_module}
    found = {GENERATED / f"{name}.ts": NOTICE + module() for name, module in modules.items()}
    for path in (CLIENTS / "typescript/package.json", CLIENTS / "pi/package.json"):
        found[path] = (
            json.dumps(json.loads(path.read_bytes()) | {"version": version.VERSION}, indent=2) + "\n"
        )
    return found


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
