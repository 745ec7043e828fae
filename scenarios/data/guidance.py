"""Where a coding agent finds its guidance in a repository: the instructions file, or one skill."""

import re
from dataclasses import dataclass
from pathlib import Path

from autoctx.core.errors import InputError
from autoctx.core.reading import read_text
from autoctx.providers.agents.commands import DIALECTS
from autoctx.providers.agents.dialect import Dialect

INSTRUCTION_FILES = tuple(sorted({name for d in DIALECTS.values() for name in d.instruction_files}))
SKILL_NAME = re.compile(r"(?=.{1,64}$)[a-z0-9]+(-[a-z0-9]+)*")
IMPORT = re.compile(r"(?m)^@(?:\./)?AGENTS\.md[ \t]*\r?$")
ABOUT = "How to work in this repository. Read it before any task here."


@dataclass(frozen=True)
class Guidance:
    target: str
    """The file that a bundle becomes."""
    sources: tuple[str, ...]
    """The first of these that exists is what the agent reads today."""
    replaced: tuple[str, ...]
    """Left out of every copy, or the agent could read there what a bundle lacks."""
    skill: str | None = None

    @classmethod
    def of(cls, dialect: Dialect, skill: str | None) -> "Guidance":
        if skill is None:
            return cls(dialect.writes_to, dialect.instruction_files, INSTRUCTION_FILES)
        if not SKILL_NAME.fullmatch(skill):
            raise InputError(f"--skill takes a name of lowercase letters, digits and hyphens, not {skill!r}.")
        if dialect.skills is None:
            raise InputError(f"{dialect.program} loads no skills from a repository. Leave out --skill.")
        folders = sorted({d.skills for d in DIALECTS.values() if d.skills}, key=lambda f: f != dialect.skills)
        files = tuple(f"{folder}/{skill}/SKILL.md" for folder in folders)
        return cls(files[0], files, files, skill)

    def current(self, repository: Path) -> tuple[str, str]:
        """The file's name and its text; both are empty when there is none."""
        name = next((name for name in self.sources if (repository / name).is_file()), "")
        text, shared = read_text(repository / name) if name else "", repository / "AGENTS.md"
        if name == "CLAUDE.md" and shared.is_file():
            text = IMPORT.sub(lambda _: read_text(shared), text)
        return name, text

    def places(self, root: Path) -> list[Path]:
        """Where the replaced files really are: a folder of skills is often a link to another."""
        found = [(root / name).parent.resolve() / Path(name).name for name in self.replaced]
        return [path for path in found if path.is_relative_to(root)]

    def write(self, copy: Path, text: str) -> Path:
        if self.skill and not text.startswith("---"):
            text = f"---\nname: {self.skill}\ndescription: {ABOUT}\n---\n\n{text}"
        if not (path := (copy / self.target).resolve()).is_relative_to(copy):
            raise InputError(
                f"{self.target} is behind a link that leaves the repository. Copy that folder in."
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path
