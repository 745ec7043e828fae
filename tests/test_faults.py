"""Faults of the disk and of the workspace's files. Each is named, and nothing acknowledged is lost."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from first_format import lay_out
from support import database, open_ledger

import autoctx
from autoctx import AutoctxError
from autoctx.api import bundles, promotion, status, workspace
from autoctx.core.model import Charge
from autoctx.core.workspace import Workspace
from autoctx.ledger.ledger import Call
from autoctx.reports import run_files
from autoctx.store import claims, journal, runs

DATABASE, JOURNAL = Path("runs/autoctx.duckdb"), Path("runs/autoctx.duckdb.journal")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return lay_out(tmp_path_factory.mktemp("original"))


@pytest.fixture
def used(original, here):
    return shutil.copytree(original, here, dirs_exist_ok=True)


def pay(ledger, number, sent):
    def send(seconds):
        sent.append(number)
        return "answer " * 100, Charge(calls=1, usd=1.0)

    return ledger.call(Call(str(number), "agent", str, Charge(calls=1, usd=1.0), send, timeout=30))


def problems():
    return workspace.verify(Workspace(), database()).problems


def on_a_small_disk(story):
    """Runs it in a copy of the workspace, on a file system that only its process sees."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    script = 'mkdir ../$0 && mount -t tmpfs -o size=40m none ../$0 && cp -r . ../$0 && cd ../$0 && exec "$@"'
    python = [sys.executable, "-c", f"import test_faults; test_faults.{story.__name__}()"]
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, story.__name__, *python],
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parent)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


def fill():
    with suppress(OSError), Path("filler").open("ab", buffering=0) as filler:
        while True:
            filler.write(bytes(1 << 20))


def the_disk_fills():
    ledger, sent, answered = open_ledger(), [], []
    db = ledger.accounts.db
    with db.bursts():
        runs.commit_step(db, "r", "before", "x" * 400_000)  # still in DuckDB's log
        fill()
        with pytest.raises(AutoctxError, match=r"journal\. No space left on device\. Free some space"):
            for number in range(20):
                pay(ledger, number, sent)
                answered.append(number)
        with pytest.raises(AutoctxError, match=r"no room to write .*autoctx\.duckdb"):
            runs.commit_step(db, "r", "after", "x" * 9000)
    assert answered and claims.total(database(), "r").calls == len(sent)  # it can still be read
    assert autoctx.backup("../elsewhere.tar.gz").runs == 3
    with pytest.raises(AutoctxError, match=r"No copy was made.*No space left"):
        autoctx.backup("beside.tar.gz")

    Path("filler").unlink()
    assert (len(runs.step(db, "r", "before")), runs.step(db, "r", "after")) == (400_000, None)
    ledger, again = open_ledger(), []
    for number in range(20):
        pay(ledger, number, again)
    assert again == list(range(len(answered), 20))
    assert claims.total(db, "r").usd == len(sent) + len(again) and problems() == []


def the_disk_fills_in_a_run():
    with pytest.raises(AutoctxError, match=r"Free some space\. Once .* `autoctx resume killed` goes on"):
        autoctx.resume("killed", on_event=lambda event: event.event == "generation_completed" and fill())
    assert status.status(database(), "killed").run.status in ("interrupted", "failed")
    Path("filler").unlink()
    assert autoctx.resume("killed").promoted and problems() == []


def mount_read_only(folder):
    subprocess.run(["mount", "--bind", "-o", "ro", folder, folder], check=True)
    os.chdir(Path.cwd())


def folders_become_read_only():
    mount_read_only(Path.cwd() / "knowledge")
    with pytest.raises(AutoctxError, match=r"change is stored.*Read-only.*/knowledge/.*`autoctx rebuild`"):
        promotion.serve_previous(Workspace(), database(), "notes")
    assert problems() == ["notes: active.json is not the served bundle; `autoctx rebuild` rewrites it"]

    ledger = open_ledger()
    pay(ledger, 1, [])
    ledger.accounts._journal.close()
    mount_read_only(Path.cwd())
    assert claims.total(database(), "r").usd == 1  # which only the journal knows
    assert "on 19 sealed pairs" in run_files.report(database(), "first")
    assert len(bundles.bundle_of(Workspace(), database(), "notes", "draft").of("lesson")) == 2
    assert autoctx.snapshot("../snapshot").rows["runs"] == 4
    for write in (lambda: autoctx.resume("killed"), lambda: autoctx.record("notes", "a", "b", "success")):
        with pytest.raises(AutoctxError, match=r"autoctx\.duckdb, which is read-only"):
            write()


@pytest.mark.long
def test_a_full_disk_loses_no_answer_that_was_returned(used):
    on_a_small_disk(the_disk_fills)


@pytest.mark.slow
def test_a_run_goes_on_once_the_disk_has_room(used, workspace):
    on_a_small_disk(the_disk_fills_in_a_run)


@pytest.mark.long
def test_a_read_only_workspace_is_read_and_refuses_writes(used):
    on_a_small_disk(folders_become_read_only)


@pytest.mark.long
def test_a_runs_deleted_folder_is_not_needed_and_comes_back(used):
    def written():
        return {path: path.read_bytes() for path in Path("runs/first").rglob("*.*")}

    workspace.rebuild(Workspace(), database())
    before = written()
    shutil.rmtree("runs/first")
    assert run_files.report(database(), "first").encode() == before[Path("runs/first/report.md")]
    assert autoctx.resume("first").promoted and written() == before


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: b"",
        lambda data: b"text " * 9000,
        lambda data: data[: len(data) // 2],
        lambda data: data[:20_000] + bytes(len(data) - 20_000),
        lambda data: data.replace(b"Nine is grey", b"Nine is gray"),
    ],
    ids=["emptied", "replaced", "cut short", "zeroed", "one letter"],
)
def test_a_damaged_database_is_named_and_left_as_it_is(used, spoil):
    journal.clear(database())
    DATABASE.write_bytes(spoilt := spoil(DATABASE.read_bytes()))
    for use in (problems, lambda: autoctx.backup("copy.zip")):
        with pytest.raises(AutoctxError, match=f"{used / DATABASE} is damaged.*`autoctx backup`"):
            use()
    assert DATABASE.read_bytes() == spoilt and not Path("copy.zip").exists()
    assert "amber" in str(autoctx.load_context("notes", query="topic3x"))


def test_a_database_from_a_newer_version_is_left_as_it_is(used):
    database().insert("migrations", [{"version": 9999, "applied_at": ""}])
    before = DATABASE.read_bytes(), JOURNAL.read_bytes()
    with pytest.raises(AutoctxError, match=r"newer version\. Upgrade autoctx"):
        autoctx.resume("killed")
    assert (DATABASE.read_bytes(), JOURNAL.read_bytes()) == before


def test_a_journal_is_not_folded_into_a_new_database(used):
    DATABASE.rename("aside")
    with pytest.raises(AutoctxError, match=r"is gone, but autoctx\.duckdb\.journal is still there"):
        database()
    Path("aside").rename(DATABASE)
    assert claims.total(database(), "killed").calls == 6


@pytest.mark.parametrize(("line", "repeated"), [("claims", []), ("results", [1])])
def test_a_damaged_journal_keeps_its_sound_entries_and_all_its_spend(here, caplog, line, repeated):
    ledger, again = open_ledger(), []
    for number in range(3):
        pay(ledger, number, [])
    lines = JOURNAL.read_bytes().split(b"\n")
    at = [i for i, text in enumerate(lines) if f'"{line}": [{{'.encode() in text][1]
    lines[at] = lines[at].replace(b"usd", b"uzd")
    JOURNAL.write_bytes(b"\n".join(lines))
    ledger = open_ledger()
    for number in range(3):
        pay(ledger, number, again)
    assert again == repeated and "journal is damaged" in caplog.text
    assert claims.total(database(), "r").usd == 3 + len(repeated) and problems() == []


def test_a_journal_that_was_cut_short_repeats_no_row(here):
    ledger = open_ledger()
    for number in range(4):
        pay(ledger, number, [])
    journal.fold(database())
    JOURNAL.write_bytes(JOURNAL.read_bytes()[:2000])
    assert claims.total(database(), "r").usd == 4 and problems() == []


def test_a_workspace_that_moves_under_a_run_goes_on_in_its_new_folder(here, monkeypatch):
    (here / "old").mkdir()
    monkeypatch.chdir("old")
    ledger, again = open_ledger(), []
    with ledger.accounts.db.bursts():
        pay(ledger, 1, [])
        runs.commit_step(ledger.accounts.db, "r", "before", "kept")
        (here / "old").rename(here / "new")
        with pytest.raises(AutoctxError, match=r"is gone\. If the workspace was moved"):
            runs.commit_step(ledger.accounts.db, "r", "after", "refused")
    pay(open_ledger(), 1, again)
    assert Workspace().root == here / "new" and not (here / "old").exists()
    assert runs.step(database(), "r", "before") == "kept" and again == [] and problems() == []


def test_a_run_that_began_beside_a_journal_still_reuses_later_answers(here):
    first, sent = open_ledger("first"), []
    pay(first, 1, sent)
    second = open_ledger("second")
    pay(first, 2, sent)
    first.accounts.close()
    pay(second, 2, sent)
    assert sent == [1, 2]
