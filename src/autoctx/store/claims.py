"""The ledger's tables. Both only grow; each run's row carries their running total."""

import hashlib
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Literal

from autoctx.core.model import Charge, Spend
from autoctx.core.run import Run, now
from autoctx.store import journal
from autoctx.store.database import Database, Row

_CHARGE = [field.name for field in fields(Charge)]
State = Literal["done", "failed", "unserved", "refused", "retried"]
"""`unserved` is a failure that cost nothing, such as no connection. `refused` is a content filter's."""
AGENT, GATEWAY_CALL = "agent", "agent's model"
"""The purposes of a call of the user's agent, and of a call that it makes through the gateway meanwhile."""
IMPORT = "import"
"""What an agent spent before there was a ledger. No cap or stop refuses that claim."""


@dataclass(frozen=True)
class Claim:
    number: int
    key: str
    purpose: str
    charge: Charge

    def may_wait_for(self, others: Iterable["Claim"]) -> bool:
        """Return whether any of these can settle first. An agent cannot, while it waits for its model."""
        return any(self.purpose != GATEWAY_CALL or other.purpose != AGENT for other in others)


@dataclass(frozen=True)
class Result:
    number: int
    key: str
    state: State
    value: str
    charge: Charge


def append(
    writer: journal.JournalWriter,
    run_id: str,
    claims: Sequence[Claim],
    results: Sequence[Result],
    new_total: Charge,
    seconds: float,
) -> tuple[journal.Place, journal.Place]:
    shared = {"run_id": run_id, "created_at": now()}

    def row(entry: Claim | Result) -> dict[str, object]:
        own = {name: value for name, value in vars(entry).items() if name != "charge"}
        return shared | own | vars(entry.charge)

    run = {"run_id": run_id, "seconds": seconds} | vars(new_total)
    charges = [claim.charge for claim in claims] + [result.charge for result in results]
    return writer.append(
        {"claims": [*map(row, claims)], "results": [*map(row, results)], "run": run},
        sync=any(charge.calls or charge.usd for charge in charges),  # a game's match is only played again
    )


def _query(db: Database, sql: str, *parameters: object) -> list[Row]:
    with db.transaction():
        journal.fold(db)
        return db.query(sql, *parameters)


def fingerprint(key: str) -> int:
    return int.from_bytes(hashlib.md5(key.encode(), usedforsecurity=False).digest()[:8], "little") >> 1


def fingerprints(db: Database, skipped: int) -> tuple["array[int]", int]:
    """Return the sorted fingerprints of the results after the first `skipped`, and where to go on.

    Use in a transaction. It is no numpy array, whose search would give up the interpreter's lock.
    """
    # Not the highest rowid: rows that this transaction has folded in have provisional ones, near 2 ** 55.
    rows = db.value("SELECT count(*) FROM results")
    sql = "SELECT (md5_number_upper(key) >> 1)::BIGINT FROM results WHERE rowid >= ? ORDER BY 1"
    return array("q", db.column(sql, skipped).tobytes() if rows else b""), rows


def finished(db: Database, run_id: str, keys: Sequence[str], failures_from: int) -> dict[str, Result]:
    """Return any run's successes, but only this run's failures: by the next run their cause may be mended."""
    marks = ", ".join("?" * len(keys))
    found: dict[str, Result] = {}
    for run, number, key, state, value in _query(
        db, f"SELECT run_id, number, key, state, value FROM results WHERE key IN ({marks})", *keys
    ):
        own = run == run_id and (state == "done" or (state != "retried" and number >= failures_from))
        if own or (state == "done" and key not in found):
            found[key] = Result(number, key, state, value, Charge())
    return found


def next_number(db: Database, run_id: str) -> int:
    return int(_query(db, "SELECT coalesce(max(number) + 1, 0) FROM claims WHERE run_id = ?", run_id)[0][0])


def total(db: Database, run_id: str) -> Charge:
    return Charge(*_query(db, f"SELECT {', '.join(_CHARGE)} FROM runs WHERE run_id = ?", run_id)[0])


def recomputed_total(db: Database, run_id: str) -> Charge:
    """Add up the entries themselves. A claim with no result is charged what it reserved."""
    sums = ", ".join(f"coalesce(sum(coalesce(r.{name}, c.{name})), 0)" for name in _CHARGE)
    sql = f"SELECT {sums} FROM claims c LEFT JOIN results r USING (run_id, number) WHERE c.run_id = ?"
    return Charge(*_query(db, sql, run_id)[0])


def in_doubt(db: Database, run_id: str, *, live: bool) -> int:
    """Count the claims with no result, other than those that a live process is waiting on."""
    return int(
        _query(
            db,
            "SELECT count(*) FROM claims ANTI JOIN results USING (run_id, number) WHERE run_id = $1 "
            "AND (NOT $2 OR number < (SELECT resumed_at_claim FROM runs WHERE run_id = $1))",
            run_id,
            live,
        )[0][0]
    )


def unsettled(db: Database, run_id: str, purpose: str) -> list[Claim]:
    rows = _query(
        db,
        f"SELECT number, key, purpose, {', '.join(_CHARGE)} FROM claims "
        "ANTI JOIN results USING (run_id, number) WHERE run_id = ? AND purpose = ?",
        run_id,
        purpose,
    )
    return [Claim(number, key, purpose, Charge(*charge)) for number, key, purpose, *charge in rows]


def overruns(db: Database, run_id: str) -> dict[str, float]:
    """Return by purpose the highest cost of a call that cost more than it had reserved."""
    sql = "SELECT purpose, max(r.usd) FROM claims c JOIN results r USING (run_id, number) "
    return dict(_query(db, sql + "WHERE run_id = ? AND r.usd > c.usd GROUP BY purpose", run_id))


def all_refused(db: Database, run_id: str, purposes: Sequence[str], first: int) -> str | None:
    """Return the last error, if there were several calls from number `first` on, and each was turned away."""
    sql = (
        "SELECT arg_max(value, number) FROM claims JOIN results USING (run_id, number) WHERE run_id = ? AND "
        "number >= ? AND list_contains(?, purpose) AND state <> 'retried' "
        "HAVING count(*) > 1 AND bool_and(state IN ('unserved', 'refused'))"
    )
    return next((cause for (cause,) in _query(db, sql, run_id, first, list(purposes))), None)


def receipt(db: Database, run_id: str, key: str) -> tuple[Result, str] | None:
    """Return a call that succeeded, with its cost, and when it was committed."""
    sql = f"SELECT number, value, created_at, {', '.join(_CHARGE)} FROM results "
    rows = _query(db, sql + "WHERE run_id = ? AND key = ? AND state = 'done'", run_id, key)
    return next(((Result(n, key, "done", value, Charge(*cost)), at) for n, value, at, *cost in rows), None)


def spend_of(db: Database, run: Run) -> Spend:
    with db.transaction():
        return Spend.of(total(db, run.run_id), in_doubt(db, run.run_id, live=run.status == "running"))


def usual_answer(db: Database, scenario: str, last: int) -> tuple[float | None, float | None]:
    """Return the mean dollars and the median seconds of the agent's latest answers, where they are known."""
    sql = (
        "SELECT CASE WHEN sum(unpriced) = 0 THEN avg(usd) END, median(seconds) FROM ("
        "SELECT r.usd, r.unpriced, epoch(r.created_at::TIMESTAMP - c.created_at::TIMESTAMP) AS seconds "
        "FROM results r JOIN claims c USING (run_id, number) JOIN runs USING (run_id) "
        "WHERE scenario = ? AND state = 'done' AND purpose IN ('competitor', 'agent') "
        "ORDER BY r.created_at DESC LIMIT ?)"
    )
    usd, seconds = _query(db, sql, scenario, last)[0]
    return usd, seconds


JOB = "job"
"""The purpose of a claim that is taken up again, and not made anew, when it was left in doubt."""
