"""A user's own scorer. It may cost money or fail, so it goes through the ledger."""

import json
import math
from contextlib import suppress

from autoctx.core.case import Case
from autoctx.core.errors import CallError
from autoctx.core.hashing import digest
from autoctx.core.spend import Charge
from autoctx.core.text import storable
from autoctx.executors.command import Command
from autoctx.ledger.ledger import Call, Ledger
from autoctx.scenarios.base import checked_score
from autoctx.scenarios.data.program import Program, maybe_json
from autoctx.scenarios.data.scorers import Grade


def grade(program: Program, identity: str, case: Case, output: str, ledger: Ledger, timeout: float) -> Grade:
    arguments = {"output": output, "expected": case.expected, "input": case.input}
    charge = Charge(calls=1)

    def send(seconds: float) -> tuple[Grade, Charge]:
        try:
            if isinstance(program, Command):
                return _read(program(json.dumps(arguments), seconds)), charge
            return _read(program(arguments, seconds)), charge
        except CallError as error:
            raise CallError(str(error), retry=True) from error

    return ledger.call(Call(digest("score", identity, arguments), "scorer", Grade, charge, send, timeout))


def _read(reply: object) -> Grade:
    """A score alone; a score and feedback, as a pair or as text; or an object with those names."""
    if isinstance(reply, str):
        reply = maybe_json(reply)
    if isinstance(reply, str):
        with suppress(ValueError):
            score, *feedback = reply.split(maxsplit=1)
            reply = [float(score), "".join(feedback).strip()]
    if isinstance(reply, list) and len(reply) == 2:
        reply = {"score": reply[0], "feedback": reply[1]}
    if not isinstance(reply, dict):
        reply = {"score": reply}
    dimensions = reply.get("dimensions")
    named = dimensions.items() if isinstance(dimensions, dict) else ()
    return Grade(
        checked_score(reply.get("score")),
        storable(str(reply.get("feedback") or "")),
        {storable(k): v for k, v in named if isinstance(v, int | float) and math.isfinite(v)},
    )
