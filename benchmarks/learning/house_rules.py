"""A generated task: expense notes to JSON, under house rules that the prompt does not state.

The seed decides how names are written, the unit of the amount, which account each shop is booked to and
which office each town belongs to. Only a right answer, or the scorer's feedback on a wrong one, shows them.
"""

import json
import random

from learning.task import Row, Task

PROMPT = (
    "Turn the expense note into a JSON object with the keys who, account, office and amount, "
    "following the house rules. Reply with the JSON alone."
)
FIRST = "Ada Ben Cara Dan Eva Finn Gina Hugo Ivy Jon Kim Leo Mia Ned Olga Paul Rosa Sam Tara Will"
LAST = "Adams Baker Clark Davis Evans Ford Gray Hill Jones King Lee Moore Nash Owen Price Reed Scott Wood"
SHOPS = "Acme Apex Atlas Beacon Cedar Comet Delta Echo Falcon Harbor Lotus Maple Nova Orbit Summit Zenith"
TOWNS = "Austin Berlin Boston Cairo Denver Dublin Lima Madrid Oslo Paris Rome Tokyo"
ACCOUNTS = ("travel", "meals", "tools", "rent", "gifts", "books")
OFFICES = ("red", "blue", "green", "gold")
NAME_STYLES = (
    lambda first, last: f"{last}, {first}",
    lambda first, last: f"{first[0]}. {last}",
    lambda first, last: f"{last}.{first}".lower(),
    lambda first, last: last.upper(),
)
NOTES = (
    "{name} paid {shop} ${amount} in {town}.",
    "{shop}, {town}: ${amount} on the card of {name}.",
    "Please refund {name} ${amount} for {shop} ({town}).",
    "In {town}, {name} spent ${amount} at {shop}.",
    "Receipt from {shop} {town}, total ${amount}, sent by {name}.",
    "${amount} at {shop} during the {town} trip - {name}",
)


def house_rules(seed: int, train: int = 300, test: int = 120) -> Task:
    rng = random.Random(seed)
    account = {shop: rng.choice(ACCOUNTS) for shop in SHOPS.split()}
    office = {town: rng.choice(OFFICES) for town in TOWNS.split()}
    written, in_cents = rng.choice(NAME_STYLES), rng.random() < 0.5
    rows: dict[str, str] = {}
    while len(rows) < train + test:
        first, last, shop, town = (rng.choice(words.split()) for words in (FIRST, LAST, SHOPS, TOWNS))
        cents = rng.randrange(200, 9900, 5)
        note = rng.choice(NOTES).format(
            name=f"{first} {last}", shop=shop, town=town, amount=f"{cents / 100:.2f}"
        )
        answer = {
            "who": written(first, last),
            "account": account[shop],
            "office": office[town],
            "amount": cents if in_cents else cents // 100,
        }
        rows[note] = json.dumps(answer)
    found: list[Row] = list(rows.items())
    return Task(PROMPT, found[:train], found[train:], "json")
