"""Seeded customer records in an old schema and a new one. The prompt names the fields, and not the rules."""

import json
import random

PROMPT = (
    "Migrate the customer record to the new schema. "
    'Reply with a JSON object alone, with the keys "id", "surname", "cents" and "mail".'
)
GIVEN = ["Ana", "Bo", "Chidi", "Dara", "Emil", "Fay", "Goran", "Hana", "Ivo", "Jun"]
SURNAMES = ["Abbot", "Brandt", "Costa", "Duval", "Eze", "Fujita", "Greco", "Haas", "Ito", "Jensen", "Khan"]
TRAIN, TEST = 160, 40


def _row(number: int, rng: random.Random) -> dict[str, str]:
    given, surname = rng.choice(GIVEN), rng.choice(SURNAMES)
    cents, opted_out = rng.randrange(1, 9000) * rng.choice((1, 10)), rng.random() < 0.5
    old = {
        "no": number,
        "name": rng.choice((f"{given} {surname}", f"{surname}, {given}")),
        "balance": cents / 100,
        "opt_out": "Y" if opted_out else "N",
    }
    new = {"id": f"C{number:05}", "surname": surname.upper(), "cents": cents, "mail": not opted_out}
    return {"input": json.dumps(old), "expected": json.dumps(new)}


def frozen() -> tuple[list[dict[str, str]], list[dict[str, str]]]:
    """The training rows and the test rows. No option changes them."""
    rng = random.Random(0)
    numbers = rng.sample([*range(1, 100), *range(100, 20_000, 97)], TRAIN + TEST)
    rows = [_row(number, rng) for number in numbers]
    return rows[:TRAIN], rows[TRAIN:]
