"""What every method is given, and how its answers are scored."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path

from autoctx.scenarios.data.scorers import BUILT_IN, Grade

Row = tuple[str, str]
"""An input and its answer."""
Messages = list[dict[str, str]]


@dataclass(frozen=True)
class Task:
    prompt: str
    train: list[Row]
    test: list[Row]
    scorer: str
    labels: tuple[str, ...] = ()
    """When set, every method's answers are constrained to these."""

    @property
    def schema(self) -> dict | None:
        if not self.labels:
            return None
        answer = {"answer": {"type": "string", "enum": list(self.labels)}}
        return {"type": "object", "properties": answer, "required": ["answer"], "additionalProperties": False}

    def messages(self, prompt: str, examples: list[Row]) -> Messages:
        """Examples take the form of the reply, as in autoctx, since a small model learns more from that."""
        turns = [{"role": "system", "content": prompt}]
        for text, answer in examples:
            shown = json.dumps({"answer": answer}) if self.labels else answer
            turns += [{"role": "user", "content": text}, {"role": "assistant", "content": shown}]
        return turns

    def grade(self, reply: str, expected: str) -> Grade:
        try:
            answer = json.loads(reply)["answer"] if self.labels else reply
        except ValueError:  # cut off
            answer = reply
        return BUILT_IN[self.scorer](answer, expected)


def classification(folder: Path) -> Task:
    """`train.csv` and `test.csv`, with the columns `text` and `label`."""

    def read(name: str) -> list[Row]:
        with (folder / name).open(newline="", encoding="utf-8-sig") as file:
            return [(row["text"], row["label"]) for row in csv.DictReader(file)]

    train = read("train.csv")
    labels = tuple(sorted({label for _, label in train}))
    prompt = (
        "Read the user's text and give its label. Reply with the label alone.\n"
        f"The label is one of: {', '.join(labels)}."
    )
    return Task(prompt, train, read("test.csv"), "exact", labels)
