"""Takes rows, and all traces of them, out of the tables that are not named by their content.

A trace is what is left of a row in other text: a quotation, a name, a code or a rare word.
"""

import json
import re
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import regex

from autoctx.core import identifiers
from autoctx.core.codec import decode, encode
from autoctx.core.memory import Calls
from autoctx.store.database import Database
from autoctx_runtime.text import UNSPACED, mark_of, normalise

ERASED = "[erased]"
TOKEN = regex.compile(rf"(?V1)[{UNSPACED}]\p{{M}}*|[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}]]+")
NAME = regex.compile(r"(?<=[\p{L},] )\p{Lu}\p{L}{2,}\b")
QUOTED_WORDS, RARE_LETTERS, CODE_LETTERS = 4, 8, 5
KEYWORD = re.compile(r"[\w:.+-]*", re.ASCII)
"""A stored state, digest or time, which has to stay as it is."""
KEYWORD_FIELDS = ("fault", "withdrawn")
"""Their keywords have spaces."""
Words = tuple[str, ...]


def _words(text: str) -> Words:
    return tuple(map(normalise, TOKEN.findall(text)))


def _telling(text: str) -> Iterator[Words]:
    words = _words(text)
    yield from (words[start : start + QUOTED_WORDS] for start in range(len(words) - QUOTED_WORDS + 1))
    yield from [words] * (len(words) < QUOTED_WORDS and len(text) >= CODE_LETTERS)
    yield from ((word,) for word in words if len(word) >= RARE_LETTERS)
    yield from _naming(text)


def _naming(text: str) -> Iterator[Words]:
    yield from ((word,) for word in _words(text) if len(word) >= CODE_LETTERS and not word.isalpha())
    yield from map(_words, NAME.findall(text))
    yield from (_words(text[found.start : found.end]) for found in identifiers.find(text))


def strings_in(value: object) -> Iterator[str]:
    """Yield the texts in a value, and in any JSON that those hold."""
    if isinstance(value, str) and (inner := _parsed(value)) is not None:
        yield from strings_in(inner)
    elif isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text) if text.startswith(("{", "[", '"')) else None
    return None


class Remnants:
    def __init__(self, runs: Iterable[Words], kept: Iterable[str], phrase: str = "") -> None:
        """Keep the runs of words that no `kept` text has too. The `phrase` is one wherever it stands."""
        self._phrase = re.compile(r"\s+".join(map(re.escape, phrase.split())) or "(?!)", re.IGNORECASE)
        self._runs = set(filter(None, runs))
        self._lengths: dict[str, set[int]] = {}
        for run in self._runs:
            self._lengths.setdefault(run[0], set()).add(len(run))
        for words in map(_words, strings_in(list(kept))):
            self._runs -= {words[start:end] for start, end in self._places(words)}

    @classmethod
    def of(cls, texts: Iterable[str], kept: Iterable[str], phrase: str = "") -> "Remnants":
        """Find all that may have come from these texts."""
        return cls((run for text in strings_in(list(texts)) for run in _telling(text)), kept, phrase)

    @classmethod
    def naming(cls, texts: Iterable[str], kept: Iterable[str], phrase: str = "") -> "Remnants":
        """Find only their names, codes and identifiers."""
        return cls((run for text in strings_in(list(texts)) for run in _naming(text)), kept, phrase)

    @classmethod
    def whole(cls, texts: Iterable[str], kept: Iterable[str], phrase: str = "") -> "Remnants":
        """Find only full copies of them, which cannot be there by chance."""
        runs = (
            words for words in map(_words, strings_in(list(texts))) if len("".join(words)) >= RARE_LETTERS
        )
        return cls(runs, kept, phrase)

    def _places(self, words: Words) -> Iterator[tuple[int, int]]:
        for start, word in enumerate(words):
            for length in self._lengths.get(word, ()):
                if words[start : start + length] in self._runs:
                    yield start, min(start + length, len(words))

    def found_in(self, text: str) -> bool:
        return any(self._phrase.search(part) or any(self._places(_words(part))) for part in strings_in(text))

    def erased_from(self, text: str, *, keywords: bool = True) -> str:
        """Erase the traces from a text.

        JSON stays JSON. Without `keywords`, the text holds none, and a single word is erased too.
        """
        if (value := _parsed(text)) is not None:
            cleaned = self._cleaned(value, keywords)
            return text if cleaned == value else json.dumps(cleaned)
        if keywords and KEYWORD.fullmatch(text):
            return text
        spans = [found.span() for found in self._phrase.finditer(text)]
        if places := list(self._places(_words(text))):
            tokens = list(TOKEN.finditer(text))
            spans += [(tokens[start].start(), tokens[end - 1].end()) for start, end in places]
        parts, done = list[str](), 0
        for start, end in sorted(spans):
            parts += [text[done:start], ERASED] if start > done or not parts else []
            done = max(done, end)
        return "".join([*parts, text[done:]])

    def _cleaned(self, value: object, keywords: bool) -> object:
        if isinstance(value, dict):
            return {
                name: item if keywords and name in KEYWORD_FIELDS else self._cleaned(item, keywords)
                for name, item in value.items()
            }
        if isinstance(value, list):
            return [self._cleaned(item, keywords) for item in value]
        return self.erased_from(value, keywords=keywords) if isinstance(value, str) else value


HANDLED = {"bundles", "cases", "claims", "erasures", "pairs", "playbooks", "records", "results", "seen"}
HANDLED |= {"record_calls"}
"""These tables hold no prose, or whole rows of them are erased."""
NAMES = {"key", "name", "night", "path", "run_id", "scenario"}
PREFECT_TABLES = ("artifact", "artifact_collection", "log", "flow_run_state", "task_run_state", "events")
PREFECT_PROSE = ("data", "description", "message", "payload", "resource")


def own_texts(db: Database) -> list[str]:
    """Return what the user wrote to set the work up, mostly as JSON."""
    return [
        text
        for (text,) in db.query(
            "SELECT options FROM scenarios UNION SELECT name FROM scenarios UNION SELECT config FROM runs "
            "UNION SELECT run_id FROM runs UNION SELECT campaign FROM nights UNION SELECT options FROM jobs"
        )
    ]


def own_lessons(db: Database) -> list[str]:
    sql = "SELECT note ->> '$.entry.text' FROM notes WHERE (note ->> '$.source') = 'person'"
    return [text for (text,) in db.query(sql)]


def _delete(db: Database, table: str, column: str, wanted: Callable[[str], bool]) -> None:
    places = [place for place, text in db.query(f"SELECT rowid, {column} FROM {table}") if wanted(text)]
    db.query(f"DELETE FROM {table} WHERE rowid IN (SELECT unnest(?::BIGINT[]))", places)


def delete_notes(db: Database, ids: Collection[str]) -> None:
    _delete(db, "notes", "id", ids.__contains__)


def delete_records(db: Database, ids: Collection[str]) -> None:
    _delete(db, "records", "id", ids.__contains__)


def notes_with(db: Database, traces: Remnants) -> set[str]:
    rows = db.query("SELECT id, note ->> '$.entry.text' FROM notes")
    return {note for note, text in rows if traces.found_in(text)}


def scrub(db: Database, marks: Collection[str], traces: Remnants, tainted_runs: Collection[str] = ()) -> None:
    """Erase the traces from every table.

    A remembered answer is dropped and not edited, since an edited one would be scored as the agent's.
    """
    for table, column in (
        ("human_scores", "input"),
        ("attempts", "attempt ->> '$.case.input'"),
    ):
        _delete(db, table, column, lambda text: mark_of(text) in marks)
    db.query("DELETE FROM record_calls WHERE (scenario, id) NOT IN (SELECT scenario, id FROM records)")
    for place, calls in db.query("SELECT rowid, calls FROM record_calls"):
        if (left := _calls_without(calls, traces)) != calls:  # another's prompt may have quoted the rows
            db.update("record_calls", "rowid", place, {"calls": left})
    _delete(db, "playbooks", "text", traces.found_in)
    results = db.query("SELECT rowid, run_id, value FROM results")
    places = [place for place, run, value in results if run in tainted_runs or traces.found_in(value)]
    db.query(
        "UPDATE results SET state = 'retried', value = '' WHERE rowid IN (SELECT unnest(?::BIGINT[]))", places
    )
    for place, content in db.query("SELECT rowid, content FROM edits"):
        text = content.decode("utf-16" if b"\0" in content else "utf-8", "replace")
        if traces.found_in(text):
            db.update("edits", "rowid", place, {"content": traces.erased_from(text).encode()})
    sql = "SELECT table_name, column_name FROM duckdb_columns() WHERE database_name = 'store'"
    for table, column in db.query(f"{sql} AND data_type = 'VARCHAR'"):
        if table not in HANDLED and column not in NAMES:
            prose = column in ("attempt", "output", "agent_output")
            for (text,) in db.query(f"SELECT DISTINCT {column} FROM {table} WHERE {column} IS NOT NULL"):
                if (left := traces.erased_from(text, keywords=not prose)) != text:
                    db.update(table, column, text, {column: left})


def _calls_without(stored: str, traces: Remnants) -> str:
    if not traces.found_in(stored):
        return stored
    trace, erased = decode(Calls, stored), partial(traces.erased_from, keywords=False)
    calls = [
        replace(
            call, error=erased(call.error), turns=tuple(replace(t, text=erased(t.text)) for t in call.turns)
        )
        for call in trace.calls
    ]
    return encode(replace(trace, calls=calls))


def follow_drafts(db: Database, renamed: Mapping[str, str]) -> None:
    """Let searches go on from what is left of their drafts."""
    for table, columns in (
        ("runs", ("search", "draft", "opening")),
        ("scenarios", ("search", "draft", "baseline")),
    ):
        for column in columns:
            for old, new in renamed.items():
                db.query(
                    f"UPDATE {table} SET {column} = replace({column}, $1, $2) WHERE contains({column}, $1)",
                    old,
                    new,
                )


def scrub_prefect(path: Path, traces: Remnants) -> None:
    """Erase the traces from Prefect's own history, whose server may be running."""
    with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as history:
        for table in PREFECT_TABLES:
            for column in [row[1] for row in history.execute(f"PRAGMA table_info({table})")]:
                sql = f'SELECT rowid, "{column}" FROM {table} WHERE typeof("{column}") = \'text\''
                for place, text in history.execute(sql).fetchall() if column in PREFECT_PROSE else ():
                    if (left := traces.erased_from(text)) != text:
                        history.execute(f'UPDATE {table} SET "{column}" = ? WHERE rowid = ?', (left, place))
        history.execute("VACUUM")
        history.execute("PRAGMA wal_checkpoint(TRUNCATE)")
