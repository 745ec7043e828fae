"""Only its owner reads a workspace, and git takes nothing under runs/."""

import os
import stat
import subprocess
from pathlib import Path

import pytest
from harness import ROWS, improve
from support import command_agent, write_csv

import autoctx
from autoctx.core.workspace import Workspace


@pytest.fixture(autouse=True)
def generous_umask():
    before = os.umask(0o002)
    yield
    os.umask(before)


def readable_by_others(folder=Path()):
    """The files that a user of the same group, or any other, could reach and read."""
    found = []
    for path in folder.iterdir():
        if path.stat().st_mode & 0o077:
            found += readable_by_others(path) if path.is_dir() else [str(path)]
    return sorted(found)


def taken_by_git():
    subprocess.run(["git", "init", "-q"], check=True)
    return subprocess.check_output(["git", "add", "--dry-run", "."], text=True)


def open_up():
    """As an earlier release left it, or an archive that keeps no permissions."""
    Path("runs/.gitignore").unlink()
    for path in Path().rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)


@pytest.mark.long
def test_a_new_workspace_and_its_copies_are_private(cli):
    cli("run", write_csv(ROWS[:40]), "--agent", "cat", "--gens", 1)
    cli("snapshot"), cli("backup", "copy.zip")
    assert readable_by_others() == ["data.csv"]
    assert stat.S_IMODE(Path("runs/autoctx.duckdb").stat().st_mode) == 0o600
    taken = taken_by_git()
    assert "knowledge/data/playbook.md" in taken and "runs/" not in taken and "snapshot/" not in taken


def test_a_command_that_only_queues_closes_a_folder_that_was_there(cli):
    Path("runs").mkdir()
    Path("runs/.gitignore").write_text("!notes.md\n")
    Path("runs/notes.md").touch()
    cli("queue", "add", write_csv(ROWS[:40]), "--agent", command_agent())
    assert readable_by_others() == ["agent.py", "data.csv"]
    assert [line for line in taken_by_git().splitlines() if "runs/" in line] == ["add 'runs/notes.md'"]


@pytest.mark.long
def test_an_open_workspace_is_closed_by_the_next_command(cli):
    improve(ROWS[:40], gens=1)
    (student := Path("models", "0f" * 8)).mkdir(parents=True)
    (student / "config.json").touch()
    Path("models/mine.py").touch()
    open_up()
    assert "runs/autoctx.duckdb" in readable_by_others()
    cli("list")
    assert readable_by_others() == ["models/mine.py"] and "runs/" not in taken_by_git()


@pytest.mark.long
def test_knowledge_stays_open_to_a_group_that_it_was_shared_with(workspace):
    improve(ROWS[:40], gens=1)
    Path("knowledge").chmod(0o2755), Path("runs").chmod(0o2755)
    autoctx.load_context("data", "topic0x")
    assert [stat.S_IMODE(Path(name).stat().st_mode) for name in ("knowledge", "runs")] == [0o2750, 0o2700]


def test_reading_where_there_is_no_workspace_changes_nothing(cli):
    Path("runs").mkdir()
    Path("runs/board.log").touch()
    cli("list")
    assert readable_by_others() == ["runs/board.log"] and not Path("runs/.gitignore").exists()


def test_a_folder_that_is_not_ours_alone_keeps_its_permissions(here, monkeypatch):
    here.chmod(0o755)
    (common := here / "common").mkdir()
    common.chmod(0o1777)
    monkeypatch.setenv("AUTOCONTEXT_RUNS_ROOT", ".")
    monkeypatch.setenv("AUTOCONTEXT_KNOWLEDGE_ROOT", "common")
    Workspace().prepared_database()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (here, common)] == [0o755, 0o1777]
    assert not Path(".gitignore").exists()
