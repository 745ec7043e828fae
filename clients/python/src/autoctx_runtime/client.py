"""The client that a production program holds: it loads contexts, and records outcomes."""

import atexit
import json
import math
import os
import re
import sys
import threading
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from time import monotonic
from typing import Self

from autoctx_runtime.context import Context
from autoctx_runtime.copies import Copy, FromFolder, FromServer
from autoctx_runtime.errors import InputError
from autoctx_runtime.outbox import Outbox, to_file, to_server
from autoctx_runtime.server import TOKEN, Server, is_url
from autoctx_runtime.text import digest, encodable
from autoctx_runtime.units import OUTCOMES, Unit, bundle_digest, unit_text
from autoctx_runtime.view import Input, Query

CLOSING_SECONDS = 5.0
LONGEST_TEXT = 4_000_000


class Client:
    """Serves from `source`: a server's address, a workspace or a copy of its `knowledge`, or an export.

    `records` is a server's address or a folder for them, and by default the source's server. With a `cache`
    folder, the last copy and unsent records outlast a restart. A server is asked every `refresh` seconds.
    One client can be shared by threads, and made before a fork.
    """

    def __init__(
        self,
        source: str | Path = ".",
        *,
        token: str | None = None,
        records: str | Path | None = None,
        cache: str | Path | None = None,
        refresh: float = 5.0,
    ) -> None:
        if not 0 < refresh <= 600:
            raise InputError("refresh is in seconds, above 0 and at most 600.")

        def place(given: str | Path) -> Server | Path:
            if is_url(given):
                return Server(str(given), token or os.environ.get(TOKEN))
            return Path(given).expanduser().absolute()

        self._source, self._refresh = place(source), refresh
        self._records = place(records) if records else self._source if is_url(source) else None
        self._cache = Path(cache).expanduser().absolute() if cache else None
        self._copies: dict[str, Copy] = {}
        self._outboxes: dict[str, Outbox] = {}
        self._lock, self._process = threading.Lock(), os.getpid()
        atexit.register(self.close)

    def load_context(
        self,
        scenario: str,
        query: Input | None = None,
        *,
        files: str | Sequence[str] = (),
        event: str = "",
        subtask: str = "",
        topic: str | None = None,
        entry: str | None = None,
        unit: Unit | None = None,
    ) -> Context:
        """Return what `autoctx.load_context` does. Once it has a copy, the source may fail."""
        if (copy := self._copies.get(scenario)) is None:
            copy = self._copies.setdefault(scenario, self._new_copy(_name(scenario)))
        asked = Query.read(query or "", [files] if isinstance(files, str) else files, event, subtask)
        served, unit = copy.current(), None if unit is None else unit_text(unit)
        return served.context(asked, topic, entry, unit if copy.recent else None)

    def _new_copy(self, scenario: str) -> Copy:
        if isinstance(self._source, Server):
            return FromServer(scenario, self._source, self._refresh, self._cache)
        return FromFolder(scenario, self._source)

    def record(
        self,
        scenario: str,
        input: object,
        output: object,
        outcome: bool | float | str,
        time: datetime | None = None,
        *,
        seconds: float | None = None,
        expected: object = None,
        feedback: str = "",
        subtask: str = "",
        unit: Unit | None = None,
        bundle: str | None = None,
    ) -> None:
        """Queue one finished task, and return at once. `unit` and `bundle` count it in a live trial.

        `time` is when the task finished, if its outcome has come later. Without a zone it is UTC.
        """
        row: dict[str, object] = {"input": _text(input), "output": _text(output), "outcome": _score(outcome)}
        row |= {"time": _finished(time), "feedback": _text(feedback), "subtask": _text(subtask)}
        if not str(row["input"]).strip():
            raise InputError("A record needs an input.")
        if seconds is not None and not 0 <= seconds < math.inf:
            raise InputError("seconds is how long the task took, and cannot be below 0.")
        row |= {"seconds": None if seconds is None else float(seconds), "expected": _text(expected) or None}
        if unit is not None or bundle is not None:
            row |= {"unit": unit_text(unit), "bundle": bundle_digest(bundle)}
        if isinstance(self._records, Server):
            row["id"] = uuid.uuid4().hex
        self._outbox(scenario).put(json.dumps(row).encode())

    def _outbox(self, scenario: str) -> Outbox:
        if self._records is None:
            raise InputError("Say where records go: Client(..., records=) a server's address, or a folder.")
        self._own_outboxes()
        with self._lock:
            if not self._outboxes:  # a record may come after `close`
                atexit.unregister(self.close)
                atexit.register(self.close)
            if not self._outboxes and (util := sys.modules.get("multiprocessing.util")):
                util.Finalize(None, self.close, exitpriority=0)  # its children end without `atexit`
            if scenario not in self._outboxes and isinstance(self._records, Server):
                spool = self._cache and self._cache / f"{digest(self._records.url, scenario)}.records"
                self._outboxes[scenario] = Outbox(to_server(self._records, _name(scenario)), spool)
            elif scenario not in self._outboxes and isinstance(self._records, Path):
                self._outboxes[scenario] = Outbox(to_file(self._records / f"{_name(scenario)}.jsonl"), None)
            return self._outboxes[scenario]

    def _own_outboxes(self) -> list[Outbox]:
        """Return this process's outboxes. Those from before a fork are the parent's to send."""
        if self._process != os.getpid():
            self._outboxes, self._lock, self._process = {}, threading.Lock(), os.getpid()
        return list(self._outboxes.values())

    def flush(self, seconds: float = 30.0) -> bool:
        """Wait until every record has been sent, and return whether that was in time."""
        end = monotonic() + seconds
        return all([outbox.flush(end - monotonic()) for outbox in self._own_outboxes()])  # noqa: C419

    def close(self) -> None:
        """Send the last records and stop asking the server. The end of the program does this too."""
        atexit.unregister(self.close)
        end, outboxes = monotonic() + CLOSING_SECONDS, self._own_outboxes()
        copies, self._copies, self._outboxes = self._copies.values(), {}, {}
        for copy in copies:
            if isinstance(copy, FromServer):
                copy.close()
        for outbox in outboxes:
            outbox.close(end - monotonic())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _name(scenario: str) -> str:
    if not re.fullmatch(r"[^./\\\x00-\x1f][^/\\\x00-\x1f]*", scenario):
        raise InputError(f"{scenario!r} is not a scenario's name. A file goes in Client(FILE).")
    return scenario


def _text(value: object) -> str:
    plain = value is None or isinstance(value, str)
    text = str(value or "") if plain else json.dumps(value, ensure_ascii=False, default=str)
    if len(text) > LONGEST_TEXT:
        raise InputError(f"A record's texts may have {LONGEST_TEXT:,} characters each. Shorten this one.")
    return encodable(text)


def _finished(time: object) -> str:
    if not isinstance(time := time or datetime.now(UTC), datetime):
        raise InputError("time is a datetime: when the task finished. Give how long it took as seconds=.")
    return time.replace(tzinfo=time.tzinfo or UTC).isoformat()


def _score(outcome: bool | float | str) -> float:
    try:
        score = OUTCOMES[outcome.lower()] if isinstance(outcome, str) else float(outcome)
    except (KeyError, TypeError, ValueError):
        score = math.nan
    if not 0 <= score <= 1:
        raise InputError(f"An outcome is success, failure, partial or a score from 0 to 1, not {outcome!r}.")
    return score
