"""A package as an Agent Skill, and that skill as a package for Pi."""

import json
import re
import unicodedata
from contextlib import suppress
from pathlib import Path

import yaml

from autoctx.core.bundle import ENTRIES, WORKED, Bundle, tool_file
from autoctx.core.context import Context
from autoctx.core.errors import InputError
from autoctx.core.hashing import digest
from autoctx.core.student import folder_of, routing_of
from autoctx.core.text import brief, count
from autoctx.knowledge.playbook import inline
from autoctx.packages.package import Package, parse
from autoctx.reports import files
from autoctx.retrieval.query import Query
from autoctx.retrieval.view import view

PAGE, PACKAGE = "SKILL.md", "assets/package.json"
WRITTEN = "skill_digest"
MODEL_FILES = ("config.json", "tokenizer.json", "model.safetensors")
UNSANDBOXED = (
    "# Written by a model, and tested only in autoctx's sandbox. Read it before you run it elsewhere."
)
Files = dict[str, str | bytes]


def slug(name: str) -> str:
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    return "-".join(re.findall(r"[a-z0-9]+", plain))[:64].rstrip("-") or f"skill-{digest(name)[:8]}"


def summary(name: str, description: str) -> str:
    """What makes an agent load the skill. Readers end the front matter at any three dashes."""
    task = brief(description, 800) or name
    return re.sub(
        "-{3,}", "-", f"What autoctx has learned about {brief(name, 100)}. Use it for this task: {task}"
    )


def texts(package: Package, name: str) -> dict[str, str]:
    bundle, more = package.held, list[str]()
    found = {"references/evidence.md": _evidence(package)}
    for kinds, file, what in ((ENTRIES, "entries", "Every entry"), (WORKED, "examples", "Every example")):
        if bundle.loading and (listed := bundle.of(*kinds)):
            found[f"references/{file}.md"] = str(Context(Bundle(tuple(listed))))
            more.append(f"{what}, {len(listed):,} in all: search [{file}.md](references/{file}.md).")
    if bundle.loading:
        more.append(
            f"What was tested for an input: `autoctx context {PACKAGE} --query INPUT`, in this folder."
        )
    for tool in bundle.of("program"):
        found[path := f"scripts/{tool_file(tool)}"] = f"{UNSANDBOXED}\n\n{tool.text}\n"
        more.append(f"A tool, which defines `{tool.topic}`: [{Path(path).name}]({path}).")
    for source in bundle.of("source"):
        found[path := f"scripts/{Path(source.topic).name}"] = source.text
        more.append(f"The source file: `{path}`.")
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
        "metadata": {"bundle": bundle.digest, "confirmed": str(package.evidence.confirmed).lower()},
    }
    parts = [
        f"---\n{yaml.safe_dump(front, sort_keys=False, allow_unicode=True, width=2000)}---",
        f"# {inline(package.display_name or name)}",
        "" if package.evidence.confirmed else f"Unconfirmed: {package.evidence.standing}.",
        "" if bundle.of("instructions") else package.task_prompt or package.description,
        str(Context(view(bundle.without(*bundle.of("source")), Query()))).strip(),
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
    if examples := bundle.of(*WORKED):
        lines += ["", f"Its {count(len(examples), 'example')} can share in a trial's credit only as a whole."]
    for entry in bundle.of(*ENTRIES):
        facts = package.evidence.entries.get(entry.id) or ["It has had no round."]
        lines += ["", f"## {entry.id}: {inline(brief(entry.text))}", "", *(f"- {fact}" for fact in facts)]
    return "\n".join(lines) + "\n"


def _model_paths(package: Package) -> dict[str, Path]:
    """Each file of the student, by its place in the skill and in a workspace."""
    routing = routing_of(package.held)
    own = [folder_of(Path(), routing.model) / file for file in MODEL_FILES] if routing else []
    return {f"assets/{path}": path for path in own}


def folder_for(output: Path, name: str) -> Path:
    """A skill's name has to be its folder's, so a folder that cannot be the skill gets it as a child."""
    fresh = not output.exists() and output.name != "skills"
    itself = output.name == slug(output.name) and (
        fresh or output.name == name or (output / PACKAGE).exists()
    )
    return output if itself else output / name


def write_skill(folder: Path, package: Package, root: Path) -> None:
    """`root` is the workspace, which has the student. Files that a person has added stay."""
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
        return {*texts(earlier, folder.name), *_model_paths(earlier)}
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
