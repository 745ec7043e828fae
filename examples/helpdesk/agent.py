"""A small agent that sends a helpdesk ticket to a team. It needs no model.

On its own it knows three keywords. Given examples in its context, it picks the team whose examples
share the most telling words with the ticket. Use it as `--agent agent:route` or `--agent "python agent.py"`.
"""

import json
import math
import os
import re
import sys
from collections import Counter, defaultdict
from pathlib import Path

KEYWORDS = {"invoice": "billing", "password": "accounts", "parcel": "delivery"}
FALLBACK = "faults"


def words(text):
    return {word[:5] for word in re.findall(r"[a-z]{3,}", text.lower())}


def choose(ticket, messages):
    turns = [turn["content"] for turn in messages if turn["role"] != "system"]
    teams_of = defaultdict(Counter)
    for text, team in [*KEYWORDS.items(), *zip(turns[::2], turns[1::2], strict=True)]:
        for word in words(text):
            teams_of[word][team] += 1
    votes = Counter()
    for word in sorted(words(ticket) & teams_of.keys()):
        teams = teams_of[word]
        for team, times in teams.items():
            votes[team] += math.sqrt(times) * times / teams.total() / len(teams)
    return votes.most_common(1)[0][0] if votes else FALLBACK


def route(ticket, context):
    return choose(ticket, context.messages)


if __name__ == "__main__":
    print(choose(sys.stdin.read(), json.loads(Path(os.environ["AUTOCONTEXT_MESSAGES_FILE"]).read_bytes())))
