"""A package as an Agent Skill, as a package for Pi, or as a marked block in an AGENTS.md.

Every other byte of that file stays as it is.
"""

import json
import re
import shlex
import unicodedata
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote

import yaml

from autoctx.core import limits
from autoctx.core.limits import read_bytes
from autoctx.core.student import folder_of, routing_of
from autoctx.core.text import brief
from autoctx.packages.package import UNCONFIRMED, Package, parse
from autoctx.reports import files
from autoctx.search.playbook import inline
from autoctx_runtime.bundle import ENTRIES, WORKED, tool_file
from autoctx_runtime.context import Context
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import count, digest
from autoctx_runtime.view import Query, view

PAGE, PACKAGE = "SKILL.md", "assets/package.json"
WRITTEN = "skill_digest"
MODEL_FILES = ("config.json", "tokenizer.json", "model.safetensors")
UNSANDBOXED = (
    "# Written by a model, and tested only in autoctx's sandbox. Read it before you run it elsewhere."
)
ASK = (
    f"For each input, run `autoctx context {PACKAGE} --query INPUT` in this folder, and follow what it "
    "prints. What was learned is chosen for the input, so there is no fixed text to read here."
)
LISTINGS = ("references/entries.md", "references/examples.md")
"""Earlier releases wrote these for a bundle that loads by query, and exporting again has to remove them."""
Files = dict[str, str | bytes]


def slug(name: str) -> str:
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    return "-".join(re.findall(r"[a-z0-9]+", plain))[:64].rstrip("-") or f"skill-{digest(name)[:8]}"


def summary(name: str, description: str) -> str:
    """Write the description that makes an agent load the skill.

    Readers end the front matter at any three dashes.
    """
    task = brief(description, 800) or name
    return re.sub(
        "-{3,}", "-", f"What autoctx has learned about {brief(name, 100)}. Use it for this task: {task}"
    )


def texts(package: Package, name: str) -> dict[str, str]:
    bundle, more = package.held, list[str]()
    found = {"references/evidence.md": _evidence(package)}
    for tool in bundle.of("program"):
        found[path := f"scripts/{tool_file(tool)}"] = f"{UNSANDBOXED}\n\n{tool.text}\n"
        more.append(f"A tool, which defines `{tool.topic}`: [{Path(path).name}]({path}).")
    for source in bundle.of("source"):
        found[path := f"scripts/{Path(source.topic).name}"] = source.text
        more.append(f"The source file: `{path}`.")
    for prompt in bundle.of("prompt"):
        found[path := f"assets/prompts/{prompt.name}.md"] = prompt.text
        more.append(f"The prompt {prompt.name}, as a file: `{path}`.")
    if bundle.model:
        more.append(f"The model that all this is for, and that the evidence holds for: `{bundle.model}`.")
    if routing := routing_of(bundle):
        call = 'autoctx.answer("package.json", INPUT, agent, workspace="assets")'
        more.append(f"A distilled model, in assets/models/{routing.model}, answers through `{call}`.")
    more.append("Why to trust this, and how far: [evidence.md](references/evidence.md).")
    page = _page(package, name, more)
    marked = package.model_copy(update={"metadata": package.metadata | {WRITTEN: fingerprint(page)}})
    return found | {PAGE: page, PACKAGE: marked.to_json()}


def fingerprint(page: str) -> str:
    return digest(page.split())


def _page(package: Package, name: str, more: list[str]) -> str:
    bundle = package.held
    front = {
        "name": name,
        "description": summary(package.scenario_name, package.description),
        "metadata": {"bundle": bundle.digest, "confirmed": str(package.evidence.confirmed).lower()}
        | ({"model": bundle.model} if bundle.model else {})
        | ({"proved_with": ", ".join(models)} if (models := package.evidence.proved_with) else {}),
    }
    parts = [
        f"---\n{yaml.safe_dump(front, sort_keys=False, allow_unicode=True, width=2000)}---",
        f"# {inline(package.display_name or name)}",
        "" if package.evidence.confirmed else f"Unconfirmed: {package.evidence.standing}.",
        ""
        if bundle.of("instructions", "prompt") and not bundle.loading
        else package.task_prompt or package.description,
        ASK if bundle.loading else str(Context(view(bundle.without(*bundle.of("source")), Query()))).strip(),
        f"## What a good output is like\n{package.judge_rubric}" if package.judge_rubric else "",
        "\n".join(["## In this folder", *(f"- {line}" for line in more)]),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _evidence(package: Package) -> str:
    bundle = package.held
    lines = ["# Evidence", "", f"The bundle {bundle.digest}: {package.evidence.standing}.", ""]
    lines.append(
        "A trial holds for the agent and the kind of cases that it ran on. With others, test it again."
    )
    if bundle.model:
        lines += ["", f"It is for the model {inline(bundle.model)}, in place of the agent's own."]
    if examples := bundle.of(*WORKED):
        lines += ["", f"Its {count(len(examples), 'example')} can share in a trial's credit only as a whole."]
    for entry in bundle.of(*ENTRIES):
        facts = package.evidence.entries.get(entry.id) or ["It has had no round."]
        lines += ["", f"## {entry.id}: {inline(brief(entry.text))}", "", *(f"- {fact}" for fact in facts)]
    return "\n".join(lines) + "\n"


def _model_paths(package: Package) -> dict[str, Path]:
    """Return each file of the student, by its place in the skill and in a workspace."""
    routing = routing_of(package.held)
    own = [folder_of(Path(), routing.model) / file for file in MODEL_FILES] if routing else []
    return {f"assets/{path}": path for path in own}


def folder_for(output: Path, name: str) -> Path:
    """Choose the skill's folder.

    A skill's name has to be its folder's, so a folder that cannot be the skill gets it as a child.
    """
    fresh = not output.exists() and output.name != "skills"
    itself = output.name == slug(output.name) and (
        fresh or output.name == name or (output / PACKAGE).exists()
    )
    return output if itself else output / name


def write_skill(folder: Path, package: Package, root: Path) -> None:
    """Write a skill. `root` is the workspace, which has the student. Files that a person has added stay."""
    stale = _earlier_files(folder)
    new: Files = {**texts(package, folder.name)}
    try:
        new |= {place: (root / path).read_bytes() for place, path in _model_paths(package).items()}
    except OSError as error:
        raise InputError(f"Cannot read the student's {error.filename}: {error.strerror}.") from error
    for path in sorted(new, key=lambda path: path != PACKAGE):  # which marks the folder as an export
        files.write(folder / path, new[path])
    for gone in (folder / path for path in stale - new.keys()):
        if gone.resolve().is_relative_to(folder.resolve()):
            gone.unlink(missing_ok=True)
            with suppress(OSError):
                gone.parent.rmdir()


def _earlier_files(folder: Path) -> set[str]:
    if (folder / PACKAGE).is_file():
        earlier = parse((folder / PACKAGE).read_text(encoding="utf-8-sig"), str(folder / PACKAGE))
        return {*texts(earlier, folder.name), *_model_paths(earlier), *LISTINGS * earlier.loads_by_query}
    if folder.is_file() or (folder / PAGE).exists():
        raise InputError(f"{folder} was not exported by autoctx, and stays as it is. Give another --output.")
    return set()


def write_pi_package(folder: Path, package: Package, root: Path) -> None:
    name = slug(package.scenario_name)
    if folder.is_file() or (
        (folder / "package.json").exists() and not (folder / "skills" / name / PACKAGE).exists()
    ):
        raise InputError(
            f"{folder} is not this scenario's package, and stays as it is. Give another --output."
        )
    write_skill(folder / "skills" / name, package, root)
    manifest = {
        "name": f"autoctx-{name}",
        "version": "1.0.0",
        "description": summary(package.scenario_name, package.description),
        "keywords": ["pi-package"],
        "pi": {"skills": ["./skills"]},
    }
    if not (folder / "package.json").exists():  # its owner may have given it a name and a version since
        files.write(folder / "package.json", json.dumps(manifest, indent=2, ensure_ascii=False) + "\n")


MARKER = re.compile(rb"(?m)^(?:\xef\xbb\xbf)?[ \t]*(<!-- AUTOCTX_(START|END) (\S+) -->)[ \t]*\r?$")
NOTICE = "<!-- Written by `autoctx export`, which replaces this block."
FOR_MODEL = "<!-- It is for the model "
BY_QUERY = "Before you start, read what suits the task at hand: "


def block(package: Package) -> str:
    """Write the block for a file such as AGENTS.md. No lesson can end it, or open a comment in it."""
    name, body = quote(package.scenario_name, safe=""), (package.context or "").replace("<!--", "&lt;!--")
    standing = "A trial confirmed it" if package.evidence.confirmed else "No trial has confirmed it"
    if package.loads_by_query:
        which = " --draft" if package.evidence.standing == UNCONFIRMED else ""
        body = f"{BY_QUERY}`autoctx context {shlex.quote(package.scenario_name)}{which} --query TASK`"
    lines = [f"<!-- AUTOCTX_START {name} -->", f"{NOTICE} {standing}. -->"]
    lines += [f"{FOR_MODEL}{quote(package.model, safe='/:@')} -->"] if package.model else []
    return "\n".join([*lines, "", body.strip(), "", f"<!-- AUTOCTX_END {name} -->"])


def spans(content: bytes, file: str) -> dict[str, tuple[int, int]]:
    """Return where each scenario's block lies, with its markers."""
    found: dict[str, tuple[int, int]] = {}
    markers = MARKER.finditer(content)
    for start in markers:
        end, name = next(markers, None), unquote(start[3])
        if start[2] != b"START" or end is None or end.group(2, 3) != (b"END", start[3]) or name in found:
            line = content.count(b"\n", 0, start.start()) + 1
            raise InputError(
                f"{file}, line {line}: the block of {name} needs one AUTOCTX_START and one AUTOCTX_END "
                "after it. Mend or remove its markers; nothing was changed."
            )
        found[name] = start.start(1), end.end(1)
    return found


def bodies(text: str, file: str) -> dict[str, str]:
    content = text.encode()

    def body(start: int, end: int) -> str:
        lines = content[start:end].decode().split("\n")[1:-1]
        own = (line for line in lines if not line.startswith((NOTICE, FOR_MODEL, BY_QUERY)))
        return "\n".join(own).replace("&lt;!--", "<!--")

    return {name: body(*span) for name, span in spans(content, file).items()}


def model_of(text: str, file: str, scenario: str) -> str | None:
    """Return the model that a scenario's block is for."""
    content = text.encode()
    found = re.search(rf"(?m)^{FOR_MODEL}(\S+)", content[slice(*spans(content, file)[scenario])].decode())
    return unquote(found[1]) if found else None


def write(path: Path, package: Package) -> None:
    target = path.resolve()  # CLAUDE.md is often a link to AGENTS.md
    before = read_bytes(target, limits.PACKAGE) if target.exists() else b""
    if b"\0" in before:
        raise InputError(f"{path.name} is not UTF-8 text. Save it again as UTF-8; nothing was changed.")
    newline = b"\r\n" if b"\r\n" in before else b"\n"
    new = newline.join(block(package).encode().splitlines())
    if span := spans(before, path.name).get(package.scenario_name):
        after = before[: span[0]] + new + before[span[1] :]
    else:
        gap = newline * (0 if not before else 1 if before.endswith(b"\n") else 2)
        after = before + gap + new + newline
    mode = target.stat().st_mode if before else None
    files.write(target, after)
    if mode:
        target.chmod(mode)
