"""What the first release stored stays usable."""

import hashlib
from pathlib import Path

import pytest
from first_format import MIGRATIONS, SOURCE, lay_out
from support import database

import autoctx
from autoctx.api import bundles, status, workspace
from autoctx.core.workspace import Workspace

RELEASED = {
    "0001_initial.sql": "39d8e57bc7456188",
    "0002_memory.sql": "d7afec6d0b92e146",
    "0003_campaigns.sql": "167410e12ed5fcb8",
    "0004_judges.sql": "ed159f8a1ef58672",
    "0005_studies.sql": "957d259d22fb6919",
    "0006_exchange.sql": "90fd3138a0976dc2",
    "0007_verdicts.sql": "ae2c818c77eec4e1",
    "0008_shares_and_erasures.sql": "0606ed5c44116a5c",
    "0009_aims.sql": "5b1d43e2ddf8b307",
    "0010_traces.sql": "fe84e9304b7e22d7",
    "0011_live_trials.sql": "dc633beb7d980f0b",
    "0012_replays.sql": "4bdf4f481625412e",
}


def test_no_released_migration_is_edited():
    """Databases that have had it would not get the change. Add a new one, and list it here."""
    assert {
        file.name: hashlib.sha256(file.read_text().encode()).hexdigest()[:16] for file in MIGRATIONS
    } == RELEASED


def test_the_first_formats_files_serve_without_a_database():
    served = autoctx.load_context("notes", query="99 topic3x", workspace=SOURCE / "files")
    packaged = autoctx.load_context(SOURCE / "files" / "notes.package.json", query="99 topic3x")
    assert "topic3x -> amber" in str(served) and str(packaged) == str(served)


@pytest.mark.slow
def test_a_workspace_of_the_first_format_is_read_whole_and_goes_on(cli, here):
    place, db = Workspace(lay_out(here)), database()
    before = (here / "knowledge/notes/context_bundles/active.json").read_text()
    assert workspace.verify(place, db) == workspace.Verification(True, 6, 2, 3, [])
    workspace.rebuild(place, db)
    assert place.active_file("notes").read_text() == before
    assert "on 19 sealed pairs" in Path("runs/first/report.md").read_text()
    assert "Nine is grey" in Path("knowledge/notes/records/2026-12-29.md").read_text()
    draft = [part.text for part in bundles.bundle_of(place, db, "notes", "draft").of("lesson")]
    assert sorted(draft) == ["A note about topic7x is violet", "A note about topic8x is black"]
    assert [job["run_id"] for job in cli.json("queue", "status")["jobs"]] == ["queued"]

    assert "needs a person's approval" in cli("campaign", "status", "nightly").stdout
    cli("campaign", "approve", "memos")
    assert "topic1x -> green" in str(autoctx.load_context("memos", query="5 topic1x"))

    killed = status.status(db, "killed")
    assert (killed.run.status, killed.spend.calls) == ("interrupted", 6)
    assert autoctx.resume("killed").promoted
    assert db.value("SELECT count(*) - count(DISTINCT key) FROM results") == 0
    assert autoctx.evaluate("notes", bundle="none").cases == 31
    assert workspace.verify(place, db).ok
