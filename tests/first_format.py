"""Lays out workspace_v1/, which the first release wrote. It is never made again: later ones must read it.

`notes` has a promotion, a note, a record, an edit of its playbook and a queued run. `memos` won in a night,
and waits for approval. The run `killed` died with six answers in its journal.
"""

import json
import shutil
from importlib.resources import files
from pathlib import Path

import duckdb

SOURCE = Path(__file__).with_name("workspace_v1")
MIGRATIONS = sorted(
    (file for file in files("autoctx.store.migrations").iterdir() if file.name.endswith(".sql")), key=str
)


def lay_out(folder):
    shutil.copytree(SOURCE / "files", folder, dirs_exist_ok=True)
    with duckdb.connect() as db:
        db.execute(f"ATTACH '{folder}/runs/autoctx.duckdb' AS store (STORAGE_VERSION 'v1.4.0'); USE store")
        db.begin()
        for script in MIGRATIONS[:6]:
            db.execute(script.read_text())
        db.execute("CREATE TABLE migrations (version INTEGER, applied_at VARCHAR); DELETE FROM journal")
        for path in (SOURCE / "tables").iterdir():
            names, *rows = map(json.loads, path.read_text().splitlines())
            marks = ", ".join(["unnest(?)"] * len(names))
            columns = [list(column) for column in zip(*rows, strict=True)]
            db.execute(f"INSERT INTO {path.stem} ({', '.join(names)}) SELECT {marks}", columns)
        db.commit()
    return folder
