"""What a case's input holds: a text, or columns of which some are conversations or files.

The input itself is always one text, which names the case and which roles read. A scenario's `Layout` says how
to take it apart, so no text is a conversation or a file just for looking like one.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autoctx.core import conversations
from autoctx.core.attachments import Attachment
from autoctx.core.errors import CallError
from autoctx.core.settings import Settings

Values = dict[str, Any]
"""By column: a text, a list of messages, a reference to a file, or a list of those."""


@dataclass(frozen=True)
class Layout:
    names: tuple[str, ...] = ()
    conversations: tuple[str, ...] = ()
    files: tuple[str, ...] = ()

    @property
    def is_text(self) -> bool:
        return not (self.conversations or self.files)

    def text_of(self, values: Values) -> str:
        """Write a row's input as its case holds it."""
        whole = values if len(values) > 1 else next(iter(values.values()))
        return whole if isinstance(whole, str) else json.dumps(whole, ensure_ascii=False)

    def values(self, text: str) -> Values:
        """Take an input apart. Empty for one of another form, such as a recorded task's."""
        if len(self.names) == 1 and (self.is_text or Attachment.named(text)):
            return {self.names[0]: text}
        with suppress(ValueError, RecursionError):
            found, end = json.JSONDecoder().raw_decode(text)
            values = found if len(self.names) > 1 else dict.fromkeys(self.names, found)
            if isinstance(values, dict) and values.keys() == set(self.names) and self._fits(values):
                return self._with_note(values, text[end:])
        return {}

    def _fits(self, values: Values) -> bool:
        talks = (values[name] for name in self.conversations)
        files = (one for name in self.files for one in listed(values[name]))
        return all(t == [] or conversations.is_conversation(t) for t in talks) and all(
            map(Attachment.named, files)
        )

    def _with_note(self, values: Values, note: str) -> Values:
        """Put what a tool has worked out at the end of the conversation, or of the last column."""
        if note.strip() and self.conversations:
            values[self.conversations[-1]].append({"role": "user", "content": note.strip()})
        elif note.strip():
            values[self.names[-1]] = f"{values[self.names[-1]]}{note}"
        return values

    def whole_values(self, text: str) -> Values:
        """Take apart an input that is about to be sent, which is never done with a path for its file."""
        if not (values := self.values(text)) and self.files:
            raise CallError("was not asked, since this input has no file attached", billed=False)
        return values

    def attachments(self, text: str) -> list[Attachment]:
        return [] if self.is_text else list(self._attached(self.values(text)))

    def _attached(self, values: Values) -> Iterator[Attachment]:
        for name, value in values.items():
            named = listed(value) if name in self.files else []
            named += [s.value for s in conversations.slots(value)] if name in self.conversations else []
            yield from filter(None, map(Attachment.named, named))

    def for_program(self, text: str, settings: Settings, *, absolute: bool = False) -> Values:
        """Return the columns as the user's code gets them, with files that are checked to be unchanged.

        A column's file is a path from the workspace, unless it came as data. One in a conversation is always
        data, so that the messages can be sent on as they are.
        """

        def given(reference: str) -> str:
            attachment = Attachment.named(reference)
            assert attachment
            if not attachment.path:
                return attachment.file(settings).data_url
            attachment.content(settings)
            return str(settings.root / attachment.path if absolute else Path(attachment.path))

        values = self.whole_values(text)
        for name, value in values.items():
            if name in self.files:
                values[name] = list(map(given, value)) if isinstance(value, list) else value and given(value)
            for slot in conversations.slots(value) if name in self.conversations else ():
                if attachment := Attachment.named(slot.value):
                    file = attachment.file(settings)
                    slot.fill(file.base64 if slot.is_bare else file.data_url)
                    if "media_type" in slot.holder:
                        slot.holder["media_type"] = file.media_type
        return values


def listed(value: object) -> list[Any]:
    """Return the files of a cell, which has none, one or several."""
    return list(value) if isinstance(value, list) else [value] if value else []
