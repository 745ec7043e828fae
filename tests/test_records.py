"""Recording real work, its trend, and the pages that show it."""

import json
import random
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import unquote

import pytest
from harness import add, draft
from support import database

import autoctx
from autoctx.api import memory as api_memory
from autoctx.api.memory import withdraw
from autoctx.core.workspace import Workspace
from autoctx.store import memory

pytestmark = pytest.mark.usefixtures("here")
ROW = {"input": "007", "output": "NA", "outcome": "success", "time": "2026-03-01T10:00:00+02:00"}


def stored():
    return memory.standing_records(database(), "s")


@pytest.mark.parametrize(
    ("time", "finished_at", "seconds"),
    [
        (datetime(2026, 3, 1, 8, tzinfo=UTC), "2026-03-01T08:00", None),
        ("2026-03-01 10:00+02:00", "2026-03-01T08:00", None),
        (1772352000, "2026-03-01T08:00", None),
        (1772352000000, "2026-03-01T08:00", None),
        (timedelta(minutes=2), "2", 120),
        (3.5, "2", 3.5),
    ],
)
def test_a_time_says_when_or_how_long(time, finished_at, seconds):
    autoctx.record("s", {"q": "ü"}, "", False, time)
    (found,) = stored()
    assert (found.input, found.score, found.seconds) == ('{"q": "ü"}', 0, seconds)
    assert found.finished_at.startswith(finished_at)


def test_a_file_can_be_given_again_and_a_repeated_task_still_counts():
    undated = {"Task": "a", "Response": "b", "Score": 0.25, "model": "m"}
    Path("log.jsonl").write_text("\r\n".join(map(json.dumps, [undated, undated])), encoding="utf-8-sig")
    first, again = autoctx.record_all("s", "log.jsonl"), autoctx.record_all("s", "log.jsonl")
    assert (first.new, again.new, again.ids, again.unread_columns) == (2, 0, first.ids, ["model"])
    assert [autoctx.record("s", "a", "b", 0.25).new for _ in range(2)] == [1, 1]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"outcome": "great"}, "outcome is 'great'"),
        ({"outcome": 7}, "from 0 to 1"),
        ({"outcome": "nan"}, "from 0 to 1"),
        ({"input": " "}, "no input"),
        ({"time": "03/01/2026"}, "write it as 2026-03-31"),
        ({"time": 1e30}, "its time"),
        ({"time": 46340.4, "seconds": 3}, "spreadsheet's date"),
        ({"seconds": -1}, "number from 0"),
        ({"scope": "galaxy"}, "global, project or task"),
    ],
)
def test_one_bad_row_is_named_and_nothing_is_stored(change, cause):
    with pytest.raises(autoctx.InputError, match=f"Row 2 .*{cause}"):
        autoctx.record_all("s", [ROW, ROW | change])
    assert list(Path().iterdir()) == []


def test_a_spreadsheet_date_is_not_taken_for_a_duration():
    with pytest.raises(autoctx.InputError, match="spreadsheet's date"):
        autoctx.record_all("s", [{"input": "a", "output": "b", "outcome": 1, "date": 46340}])


@pytest.mark.parametrize(
    ("chances", "direction"),
    [
        ([0.3] * 60 + [0.8] * 60, "improving"),
        ([0.8] * 60 + [0.3] * 60, "declining"),
        ([0.7] * 200, "flat"),
        ([0.5] * 24, "too little data"),
        ([0, 0, 1, 1], "too little data"),
    ],
)
def test_the_trend_follows_the_times_and_not_the_order_given(chances, direction):
    rng, start = random.Random(1), datetime(2026, 1, 1)
    tasks = [
        ROW | {"outcome": rng.random() < p, "time": start + timedelta(hours=i)} for i, p in enumerate(chances)
    ]
    autoctx.record_all("s", reversed(tasks))
    found = autoctx.trend("s")
    assert (found.direction, found.records) == (direction, len(chances))
    assert len(chances) < 10 or found.low < found.change < found.high
    assert autoctx.trend("s", since="2027-01-01").records == 0


@pytest.mark.long
def test_several_processes_record_at_once_and_every_record_reaches_the_pages(cli):
    flags = ("--output", "x", "--outcome", "ok", "--time", "2026-03-01")
    started = [cli.start("memory", "record", "s", "--input", f"task {i}", *flags) for i in range(4)]
    started += [cli.start("memory", "add", "s", f"Lesson number {i}.") for i in range(2)]
    assert [process.wait() for process in started] == [0] * 6
    assert sorted(re.findall(r"task \d", Path("knowledge/s/records/2026-03-01.md").read_text())) == [
        f"task {i}" for i in range(4)
    ]
    assert len(list(Path("knowledge/s/entries").iterdir())) == 2


def pages():
    return {path: path.read_text() for path in Path("knowledge").rglob("*.md")}


def test_every_page_is_reached_by_links_text_stays_text_and_a_change_touches_few():
    nasty = "<script>x</script> [a](http://evil.test) ``` ünï"
    autoctx.record("my task", nasty, nasty, False)
    add(nasty, "Count twice.", scenario="my task", topic="../Up [x]")
    before, reached, queue = pages(), set(), [Path("knowledge/index.md").resolve()]
    while queue:
        if (page := queue.pop()) not in reached:
            reached.add(page)
            prose = re.sub(r"(?s)````text.*?````", "", page.read_text())
            assert "<script" not in prose
            queue += [
                (page.parent / unquote(target)).resolve() for target in re.findall(r"\]\((.*?)\)", prose)
            ]
    assert {path.resolve() for path in before} < reached
    (new,) = add("Weigh once.", scenario="my task", topic="scales")
    changed = {str(path) for path, text in pages().items() if before.get(path) != text}
    assert changed == {
        f"knowledge/my task/{name}.md" for name in ("index", "topics/scales", f"entries/{new}")
    }


@pytest.mark.long
def test_a_project_note_reaches_the_workspace_and_a_global_one_every_workspace(here, monkeypatch):
    monkeypatch.setenv("AUTOCONTEXT_GLOBAL_ROOT", str(here / "home"))
    ids = {
        scope: add(f"This is for the {scope}.", scenario="a", scope=scope)[0]
        for scope in ("task", "project", "global")
    }
    autoctx.record("b", "x", "y", True)
    assert [entry.scope for entry in draft("b").components] == ["project", "global"]
    (here / "other").mkdir()
    monkeypatch.chdir(here / "other")
    autoctx.record("c", "x", "y", True)
    assert [entry.scope for entry in draft("c").components] == ["global"]
    withdraw(Workspace(), "c", ids["global"])
    monkeypatch.chdir(here)
    assert [entry.scope for entry in draft("b").components] == ["project"]


def test_entries_come_from_a_table_or_a_document():
    Path("a.csv").write_text('Text,Kind,files,until\nUse UTC.,Rule,"*.py, *.sql",2027-01-31\nBe kind.,,,\n')
    Path("skill.md").write_bytes(b"\xef\xbb\xbf# Deploy\r\n\r\n  Step one.\r\n")
    api_memory.add(Workspace(), "s", None, "a.csv", {"topic": "style"})
    api_memory.add(Workspace(), "s", None, "skill.md", {"kind": "skill"})
    rule, kind, skill = draft("s").of("rule", "lesson", "skill")
    assert (rule.files, rule.until, kind.topic) == (("*.py", "*.sql"), "2027-01-31", "style")
    assert skill.text == "# Deploy\n\n  Step one."
    with pytest.raises(autoctx.InputError, match="until is 'next week'; write it as 2026-03-31"):
        add("Soon.", until="next week")


def test_a_tilde_means_home_in_any_file_that_is_named_and_is_otherwise_part_of_the_name(here, monkeypatch):
    monkeypatch.setenv("HOME", str(here / "home"))
    (here / "home").mkdir()
    for name in ("home/done.csv", "~old.csv"):
        (here / name).write_text(f"input,output,outcome\n{name},x,1\n")
    assert autoctx.record_all("s", "~/done.csv").new == autoctx.record_all("s", "~old.csv").new == 1
    with pytest.raises(autoctx.InputError, match=r"~gone\.json is not a file"):
        autoctx.import_package("~gone.json")
