"""Agents for the toy task. They run in worker processes, so this module imports next to nothing."""

import re

LABELS = ["red", "green", "blue", "amber"]


def from_examples(text, messages):
    topic = re.search(r"topic\d+x", text)[0]
    turns = [turn["content"] for turn in messages if turn["role"] != "system"]
    return next(
        (answer for asked, answer in zip(turns[::2], turns[1::2], strict=True) if topic in asked), "unknown"
    )


def learner(text, context):
    return from_examples(text, context.messages)


def advised(text, context):
    """Follows the last line of its context that names the topic, and knows the odd topics by itself."""
    topic = re.search(r"topic(\d+)x", text)
    told = [line.split()[-1].strip(".") for line in str(context).splitlines() if topic[0] in line]
    return told[-1] if told else LABELS[int(topic[1]) % len(LABELS)] if int(topic[1]) % 2 else "unknown"
