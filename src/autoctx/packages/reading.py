"""Reads a package in any of its forms, and the components that it offers. Nothing is stored."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from autoctx.core import limits
from autoctx.core.bundle import Component, Delta
from autoctx.core.errors import InputError
from autoctx.core.reading import read_text
from autoctx.packages import agents_md, prose, skill
from autoctx.packages.package import FORMAT_VERSION, Package, hints_of, parse, playbook_of

PLACEHOLDER = "No playbook yet."
"""How autocontext's empty playbook begins."""


@dataclass(frozen=True)
class Offer:
    package: Package
    components: list[Component]
    notices: list[str] = field(default_factory=list)


def from_json(text: str, name: str) -> Offer:
    package = parse(text, name)
    lessons = [
        Component("lesson", entry)
        for text in package.lessons
        if (entry := prose.BULLET.sub("", text).strip())
    ]
    strategy = [Component("strategy", json.dumps(package.best_strategy, sort_keys=True))] * bool(
        package.best_strategy
    )
    if package.bundle:
        return _own(package, strategy)
    playbook = (
        [] if package.playbook.startswith(PLACEHOLDER) else prose.read_entries(package.playbook, "lesson")
    )
    notices = [
        f"The harness {harness!r} is kept outside the draft. Only the MCP server runs it, in the sandbox."
        for harness in package.harness
    ]
    if package.example_outputs or package.context_preparation:
        notices.append("example_outputs and context_preparation are kept, but nothing here reads them.")
    return Offer(
        package, [*strategy, *lessons, *playbook, *prose.read_entries(package.hints, "hint")], notices
    )


def _own(package: Package, strategy: list[Component]) -> Offer:
    """`lessons` and `best_strategy` are where a person would edit it, so they win over the bundle."""
    held = package.held
    known, listed = {c.text for c in held.of("lesson", "rule")}, set(package.lessons)
    deltas = [Delta(retire=c.id) for c in held.of("lesson", "rule") if c.text not in listed]
    deltas += [Delta(Component("lesson", text)) for text in package.lessons if text not in known]
    deltas += [Delta(retire=c.id) for c in held.of("strategy") if not strategy] + [*map(Delta, strategy)]
    offered, notices = held.apply(deltas), []
    if package.bundle and offered.digest != package.bundle.digest:
        notices.append("It was changed after its export, so its evidence does not describe it.")
        package = package.model_copy(update={"best_score": None, "best_elo": None})
    elif (package.playbook, package.hints) != (playbook_of(held), hints_of(held)):
        notices.append("Its playbook and hints only show its bundle, so changes to them were not read.")
    return Offer(package, list(offered.components), notices)


def from_path(path: Path, scenario: str | None) -> Offer:
    if path.name == skill.PAGE or (path.name == "package.json" and _skills_in(path.parent) and _of_pi(path)):
        path = path.parent
    if path.is_dir():
        return _skill(path, scenario)
    text = _text(path, path.resolve().parent)
    return (
        _markdown(text, path.name, scenario) if path.suffix.lower() == ".md" else from_json(text, path.name)
    )


def _of_pi(path: Path) -> bool:
    return '"format_version"' not in _text(path, path.resolve().parent)


def _skills_in(folder: Path) -> list[Path]:
    return sorted(page.parent for page in folder.glob(f"skills/*/{skill.PAGE}"))


def _text(path: Path, folder: Path) -> str:
    """A link in a stranger's folder could lead to any file of the user's."""
    if not path.is_file() or not path.resolve().is_relative_to(folder.resolve()):
        raise InputError(
            f"{path} is not a file" + (", or links out of its folder." if path.is_symlink() else ".")
        )
    return read_text(path, limits.PACKAGE)


def _skill(root: Path, scenario: str | None) -> Offer:
    folders = [root] if (root / skill.PAGE).exists() else _skills_in(root)
    if len(folders) != 1:
        raise InputError(
            f"{root} holds {len(folders)} skills. Name the folder of one, which has {skill.PAGE}."
        )
    folder = folders[0]
    page = _text(folder / skill.PAGE, root)
    body = re.sub(r"(?s)\A---\n.*?\n---\n", "", page)
    if not (folder / skill.PACKAGE).exists():
        return _plain(scenario or folder.resolve().name, prose.read_entries(body, "lesson"), skill.PAGE)
    offer = from_json(_text(folder / skill.PACKAGE, root), skill.PACKAGE)
    if offer.package.metadata.get(skill.WRITTEN) != skill.fingerprint(page):
        offer.notices.append(f"{skill.PAGE} was edited, but only {skill.PACKAGE} is read.")
    return offer


def _markdown(text: str, file: str, scenario: str | None) -> Offer:
    blocks = agents_md.bodies(text, file)
    if len(blocks) == 1 or scenario in blocks:
        name = scenario if scenario and scenario in blocks else next(iter(blocks))
        return _plain(name, prose.read_context(blocks[name]), file)
    if blocks or not scenario:
        has = f"has blocks for {', '.join(blocks)}" if blocks else "has no block from `autoctx export`"
        raise InputError(f"{file} {has}. Say which scenario it is for with --scenario.")
    return _plain(scenario, prose.read_entries(text, "lesson"), file)


def _plain(name: str, components: list[Component], file: str) -> Offer:
    if not components:
        raise InputError(f"{file} holds nothing to import.")
    return Offer(Package(format_version=FORMAT_VERSION, scenario_name=name), components)
