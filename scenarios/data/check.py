"""Scores an agent's change: on a fresh copy, less what it did to the tests, the user's command must pass."""

import base64
import os
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from autoctx.core import secrets
from autoctx.core.case import Case
from autoctx.core.errors import CallError, InputError
from autoctx.core.hashing import digest
from autoctx.core.invocation import Invocation
from autoctx.core.spend import Charge
from autoctx.core.text import brief, cut, storable
from autoctx.executors.command import scripts, words
from autoctx.executors.invoke import invoke
from autoctx.ledger.ledger import Call, Ledger
from autoctx.providers.agents import commands
from autoctx.scenarios.data import fence
from autoctx.scenarios.data.options import EXPECTED, Repository
from autoctx.scenarios.data.scorers import Grade
from autoctx.scenarios.data.snapshot import Snapshot, git, paths_in, search_path

TESTS = ["test", "tests", "__tests__", "spec", "testdata", "test_*", "*_test.*", "*.test.*", "*.spec.*"]
RUNNERS = ["conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini", "setup.cfg"]
RUNNERS += ["pyproject.toml", "sitecustomize.py", "usercustomize.py", "*.dist-info", "package.json", ".npmrc"]
RUNNERS += ["jest.config.*", "vitest.config.*", "Makefile", "makefile", "GNUmakefile"]
KEPT_TOKENS = 500


def _pathspecs(patterns: Collection[str]) -> list[str]:
    """As in .gitignore: a name holds at any depth, a path from the top, and ! exempts."""
    specs = []
    for pattern in patterns:
        magic, name = "glob,exclude" if pattern.startswith("!") else "glob", pattern.removeprefix("!")
        name = name.removeprefix("./").strip("/") if "/" in name.rstrip("/") else f"**/{name.rstrip('/')}"
        specs += [f":({magic}){name}", f":({magic}){name}/**"]
    return specs


class Check:
    def __init__(
        self,
        repo: Repository,
        snapshot: Snapshot,
        hidden: Collection[Path],
        environ: Mapping[str, str],
        version: str,
    ) -> None:
        self._snapshot, self._hidden = snapshot, hidden
        self._environ = secrets.withheld(commands.environment(environ))  # it runs what the agent wrote
        self._argv = words(repo.check)
        self._program = self._find(self._argv[0] if self._argv else "")
        self._protected = _pathspecs([*TESTS, *RUNNERS, *self._stand_ins(), *repo.protect])
        try:
            git(snapshot.tree, "ls-files", "--", *self._protected)
        except CallError as error:
            raise InputError(f"--protect takes patterns inside the repository: {error}") from error
        self._files = set(paths_in(git(snapshot.tree, "ls-files", "-z")))
        outside = [path.read_bytes().hex() for path in scripts(repo.check, snapshot.tree)]
        self.identity = digest("check", self._argv, self._protected, snapshot.digest, outside, version)

    def _find(self, program: str) -> str:
        if "/" not in program and shutil.which(program, path=self._environ.get("PATH")):
            return program
        if "/" in program and shutil.which(self._snapshot.tree / program):
            return program
        if "/" in program and shutil.which(ignored := self._snapshot.repository / program):
            return program if program.removeprefix("./").startswith("node_modules/") else str(ignored)
        raise InputError(
            f"--check cannot run {program!r}: no such program was found. It runs without a shell, at the top "
            "of the repository; for a script there, write ./ before it or name its interpreter."
        )

    def _stand_ins(self) -> list[str]:
        """New modules that Python would run in place of the command's runner."""
        argv = self._argv
        runner = argv[argv.index("-m") + 1] if "-m" in argv[1:-1] else ""
        names = [name for name in (Path(argv[0]).name, runner) if name.isidentifier()]
        places = [f"{top}/{name}{end}" for top in ("", "/src") for name in names for end in ("", ".py")]
        return [place for place in places if not (self._snapshot.tree / place[1:]).exists()]

    def _named(self, arguments: list[str]) -> list[str]:
        """The repository's files that the command names, such as its script or a test's `file::name`."""
        named = {os.path.normpath(word.partition("::")[0]) for word in (self._argv[0], *arguments)}
        return [f":(literal){name}" for name in sorted(named & self._files)]

    def grade(self, case: Case, patch: str, ledger: Ledger, seconds: float) -> Grade:
        """Raises CallError."""
        arguments = [word.replace(EXPECTED, case.expected or "") for word in self._argv[1:]]
        charge = Charge(calls=1)

        def send(limit: float) -> tuple[Grade, Charge]:
            with self._snapshot.copy() as copy:
                kept, undone = self._apply(copy, base64.b64decode(patch), self._named(arguments))
                note = f"Its changes to {brief(', '.join(undone), 200)} were undone: those are protected. "
                note = storable(note) if undone else ""
                if not kept:
                    return Grade(0.0, f"{note}It changed nothing that counts."), charge
                passed, said = self._run(copy, arguments, limit, ledger)
            return Grade(
                float(passed), (note + ("" if passed else f"The check failed: {said}")).strip()
            ), charge

        key = digest(self.identity, arguments, patch, seconds)
        return ledger.call(Call(key, "check", Grade, charge, send, seconds))

    def _apply(self, copy: Path, patch: bytes, named: list[str]) -> tuple[bool, list[str]]:
        """Whether any change is left, and the protected files that it had touched."""
        if not patch:
            return False, []
        git(copy, "update-index", "-q", "--refresh")
        git(copy, "apply", "--index", "--whitespace=nowarn", stdin=patch)
        changed = ["diff", "--cached", "--no-renames", "--name-only", "-z"]
        if undone := git(copy, *changed, "--", *self._protected, *named):
            restore = ["restore", "--staged", "--worktree", "--pathspec-from-file=-", "--pathspec-file-nul"]
            git(copy, *restore, stdin=undone, GIT_LITERAL_PATHSPECS="1")
        return bool(git(copy, *changed)), paths_in(undone)

    def _run(self, copy: Path, arguments: list[str], seconds: float, ledger: Ledger) -> tuple[bool, str]:
        command = [*fence.around(copy, self._snapshot, self._hidden), self._program]
        invocation = Invocation(arguments, environ=search_path(copy, self._environ))
        try:
            done = invoke(command, invocation, copy, self._environ, seconds)
        except CallError as error:
            if not error.billed or ledger.books.seconds_left <= 0:
                raise
            return False, f"it {error}"  # the agent's code may be what hangs
        said = f"{done.stdout}\n{done.stderr}".replace(f"{copy}/", "").strip()
        return done.status == 0, cut(storable(said), KEPT_TOKENS) or f"exit status {done.status}"
