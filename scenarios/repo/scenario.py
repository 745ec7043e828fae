"""Rows as tasks in a repository: a coding agent does one, and a command such as the tests scores it.

The command runs on a fresh copy with the agent's change, less what the agent did to the tests.
"""

import base64
import os
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from autoctx.core.case import Case, Outcome
from autoctx.core.errors import CallError
from autoctx.core.model import Charge, Invocation
from autoctx.core.text import brief, cut, storable
from autoctx.core.workspace import Workspace
from autoctx.executors import workdir
from autoctx.executors.process import invoke
from autoctx.executors.user_code import scripts, words
from autoctx.executors.workdir import Snapshot, git, paths_in, search_path
from autoctx.ledger.agent_cli import AgentCli
from autoctx.ledger.ledger import Call, Ledger
from autoctx.ledger.models import Models
from autoctx.providers import agents
from autoctx.scenarios.agent_options import EXPECTED, Answer, DataOptions, Functions, Repository
from autoctx.scenarios.base import SearchRules
from autoctx.scenarios.data.rows import derive_prompt
from autoctx.scenarios.data.scenario import DataScenario
from autoctx.scenarios.data.scorers import Grade
from autoctx.scenarios.judge.judge import CHECK_OUTPUT_TOKENS
from autoctx.scenarios.repo.agent import SECONDS, CodingAgent, Guidance
from autoctx_runtime import secrets
from autoctx_runtime.bundle import Bundle, Component
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import digest

TESTS = ["test", "tests", "__tests__", "spec", "testdata", "test_*", "*_test.*", "*.test.*", "*.spec.*"]
RUNNERS = ["conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini", "setup.cfg"]
RUNNERS += ["pyproject.toml", "sitecustomize.py", "usercustomize.py", "*.dist-info", "package.json", ".npmrc"]
RUNNERS += ["jest.config.*", "vitest.config.*", "Makefile", "makefile", "GNUmakefile"]


def _pathspecs(patterns: Collection[str]) -> list[str]:
    """Turn patterns into git's.

    As in .gitignore, a name holds at any depth, a path from the top, and ! exempts.
    """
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
        self._environ = secrets.withheld(agents.environment(environ))  # it runs what the agent wrote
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
        """Return new modules that Python would run in place of the command's runner."""
        argv = self._argv
        runner = argv[argv.index("-m") + 1] if "-m" in argv[1:-1] else ""
        names = [name for name in (Path(argv[0]).name, runner) if name.isidentifier()]
        places = [f"{top}/{name}{end}" for top in ("", "/src") for name in names for end in ("", ".py")]
        return [place for place in places if not (self._snapshot.tree / place[1:]).exists()]

    def _named(self, arguments: list[str]) -> list[str]:
        """Return the files that the command names, such as its script or a test's `file::name`."""
        named = {os.path.normpath(word.partition("::")[0]) for word in (self._argv[0], *arguments)}
        return [f":(literal){name}" for name in sorted(named & self._files)]

    def grade(self, case: Case, patch: str, ledger: Ledger, seconds: float) -> Grade:
        """Run the checks on a patch, or raise CallError."""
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
        """Apply a patch. Return whether any change is left, and the protected files that it touched."""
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
        command = [*workdir.around(copy, self._snapshot, self._hidden), self._program]
        invocation = Invocation(arguments, environ=search_path(copy, self._environ))
        try:
            done = invoke(command, invocation, copy, self._environ, seconds)
        except CallError as error:
            if not error.billed or ledger.accounts.seconds_left <= 0:
                raise
            return False, f"it {error}"  # the agent's code may be what hangs
        said = f"{done.stdout}\n{done.stderr}".replace(f"{copy}/", "").strip()
        return done.status == 0, cut(storable(said), CHECK_OUTPUT_TOKENS) or f"exit status {done.status}"


OWN_FAULTS = ("timed out", "wrote more", "was stopped")
"""How the errors start that score 0. The rest are its provider's, and leave a case unscored."""
NO_STUDENT = "A student cannot do tasks in a repository. Train one for a scenario of inputs and answers."
NO_SANDBOX = (
    "Bubblewrap does not work here, so only its own settings keep {program} inside the copy. "
    "Its commands run as you, with nobody to approve them."
)


class RepoScenario(DataScenario):
    search_rules = SearchRules(improvers={}, by_query=False, round_size=10, costly=True, templates=False)
    """Examples would be the names of tests, the agent reads one file for all tasks, and rollouts are slow."""
    if_context_ignored, if_none_pass = "", "No attempt passed, so the check itself may be at fault."

    def __init__(self, options: DataOptions, workspace: Workspace, functions: Functions) -> None:
        self._place = workspace
        self._snapshot: Snapshot | None = None
        super().__init__(options, workspace, functions)

    def _open_agent(self, functions: Functions) -> None:
        options, place = self.options, self._place
        assert options.repo and options.route
        cli, root = AgentCli(options.route, place.settings), (place.root / options.repo.path).resolve()
        guidance, hidden = Guidance.of(cli.dialect, options.repo.skill), self._hidden_paths()
        if not root.is_dir():
            raise InputError(
                f"The repository {options.repo.path} is gone. Put it back, or give another --repo."
            )
        self._snapshot = snapshot = Snapshot(root, [*hidden, *guidance.places(root)])
        self._coder = CodingAgent(options, cli, snapshot, guidance, hidden)
        self._check = Check(options.repo, snapshot, hidden, place.settings.environ, options.agent_version)
        sandboxed = workdir.works() or cli.dialect.has_sandbox
        self.cautions = [] if sandboxed else [NO_SANDBOX.format(program=cli.dialect.program)]

    def _hidden_paths(self) -> list[Path]:
        """List what to hide from the agent: the sealed tasks, other attempts at a task, and keys."""
        place, rows = self._place, [self._place.root / self.options.path] * bool(self.options.path)
        paths = [place.runs, place.knowledge, place.events, place.database, place.root / ".env", *rows]
        return [path.resolve() for path in paths]

    def _open(self, functions: Functions) -> None:
        self.own_agent = True
        told = "".join(component.text for component in self.baseline().components)
        self.description = derive_prompt(self.options) + (f"\nIt is already told:\n{told}" if told else "")

    @property
    def calls_per_rollout(self) -> int:
        return 2  # the agent, and the check

    @property
    def epoch(self) -> str:
        return digest(self._coder.identity, self._check.identity)

    def baseline(self) -> Bundle:
        """Return what the repository tells the agent today, so that a promotion means better than that."""
        assert self.options.repo
        if self.options.prompts:
            return super().baseline()
        text = self.options.prompt or self.options.repo.guidance
        return Bundle((Component("instructions", text),) if text.strip() else ())

    def rollout(self, bundle: Bundle, case: Case, models: Models) -> Outcome:
        if bundle.of("student"):
            raise InputError(NO_STUDENT)
        try:
            work = self._coder.work(bundle, case, models)
        except CallError as error:
            if str(error).startswith(OWN_FAULTS):
                return Outcome(0.0, feedback=f"The agent {error}", error=True)
            return Outcome(None, feedback=f"The provider failed: {error}", error=True, refused=error.refused)
        if work.unusable:
            return Outcome(0.0, work.said, f"The agent {work.unusable}", error=True)
        try:
            grade = self._check.grade(case, work.patch, models.ledger, self.options.timeout or SECONDS)
        except CallError as error:
            return Outcome(None, work.said, f"The check {error}", trace=work.trace, error=True)
        return Outcome(grade.score, work.said, grade.feedback, trace=work.trace)

    def answer(self, bundle: Bundle, case: Case, models: Models) -> Answer:
        raise InputError(NO_STUDENT)

    def close(self) -> None:
        super().close()
        if self._snapshot:
            self._snapshot.close()
