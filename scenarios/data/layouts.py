"""Which input columns hold conversations or files, and reading their cells.

That is decided for a whole column, once, and saved with the scenario. So a customer who types a path into a
ticket gets no file uploaded, today or in a later file.
"""

import base64
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

from autoctx.core import attachments, conversations, known, limits
from autoctx.core.attachments import Attachment, File, hash_of
from autoctx.core.inputs import Values
from autoctx.core.settings import PREFIX, Settings
from autoctx.core.text import brief
from autoctx.scenarios.data.table import Columns, Table
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import encodable, normalise

AS_TEXT = f"To read every column as text, set {PREFIX}{known.PLAIN_INPUTS.name}=true."
LOOKED_AT = 200
DATA_URL = re.compile(
    r"data:(?:image/[\w.+-]+|application/(?:pdf|octet-stream))(?:;[\w=.%-]+)*;base64,", re.I
)
PATH = re.compile(r"(?!\w+://)[^\n\0]{1,1000}\.(?:png|jpe?g|gif|webp|bmp|tiff?|heic|pdf)", re.I)
LINK = re.compile(r"https?://", re.I)
FILE_NAMES = re.compile(r"image|img|photo|picture|screenshot|scan|pdf|document|file|attachment|path")


def _named(cell: str) -> list[str]:
    """Return the paths or data URLs that a cell consists of, or none."""
    names = conversations.listed(cell) or [cell]
    fits = all(isinstance(n, str) and (DATA_URL.match(n.strip()) or PATH.fullmatch(n.strip())) for n in names)
    return [name.strip() for name in names] if fits else []


def _filled(table: Table, name: str) -> Iterator[tuple[int, str]]:
    place = table.header.index(table.column(name) or name)
    return ((number, cells[place]) for number, cells in table.rows if cells[place].strip() not in ("", "[]"))


class Folders:
    """Where a table's paths start from: the data file's folder, and then the workspace."""

    def __init__(self, table: Table, settings: Settings) -> None:
        self.root = settings.root
        self.all = list(dict.fromkeys(folder.resolve() for folder in (table.folder or self.root, self.root)))

    def find(self, name: str) -> Path | None:
        spellings = dict.fromkeys((name, name.replace("\\", "/")))
        for path in (folder / spelling for folder in self.all for spelling in spellings):
            try:
                if path.is_file():
                    return path
            except OSError:  # too long for a name, or in a folder that is not ours
                continue
        return None

    def hold(self, path: Path) -> bool:
        return any(path.resolve().is_relative_to(folder) for folder in self.all)

    def __str__(self) -> str:
        return " or ".join(map(str, self.all))


def decided(
    table: Table, columns: Columns, settings: Settings, *, by_model: bool
) -> tuple[Columns, list[str]]:
    """Decide what each input column holds, and return notes on those that only look like files."""
    if settings.get(known.PLAIN_INPUTS):
        return replace(columns, conversations=(), files=()), []
    folders, talks, files, notes = Folders(table, settings), [], [], []
    for name in columns.inputs:
        sample = list(islice(_filled(table, name), LOOKED_AT))
        named = [(number, found[0]) for number, cell in sample if (found := _named(cell))]
        if 2 * sum(bool(conversations.read(cell)) for _, cell in sample) > len(sample):
            talks.append(name)
        elif 2 * len(named) <= len(sample):
            if FILE_NAMES.search(normalise(name)) and any(folders.find(one) for _, one in named):
                notes.append(
                    f"Only some cells of {name!r} name files, so all are read as text. To attach them, leave "
                    "the other cells empty."
                )
        elif _is_sparse(table, name) and not FILE_NAMES.search(normalise(name)):
            notes.append(
                f"The few cells of {name!r} look like files, and are read as text. To attach them, put a "
                "word such as image or file in the column's name."
            )
        elif any(DATA_URL.match(one) or folders.find(one) for _, one in named):
            files.append(name)
        elif FILE_NAMES.search(normalise(name)) or not _are_sentences([one for _, one in named]):
            number, one = named[0]
            lost = f"Row {number} of {table.name} has {brief(one)!r} in {name!r}, which is not in {folders}."
            if by_model:
                raise InputError(
                    f"{lost} Put the files there, or mend the paths. "
                    f"Several in one cell are written as a JSON list. {AS_TEXT}"
                )
            notes.append(
                f"{lost} Nor are the others, so they are read as text, and a changed file goes unseen."
            )
    return replace(columns, conversations=tuple(talks), files=tuple(files)), notes


def _are_sentences(paths: list[str]) -> bool:
    """Return whether these may be texts that merely end in a file's name."""
    return 2 * sum(" " in one for one in paths) > len(paths)


def _is_sparse(table: Table, name: str) -> bool:
    """Return whether most cells are empty, so that a few customers could have typed all the others."""
    return 2 * sum(1 for _ in _filled(table, name)) <= len(table.rows)


def still_text(table: Table, columns: Columns, settings: Settings) -> list[str]:
    """Return a note on each column that the scenario saved as text, and that a new one would not."""
    today, _ = decided(table, columns, settings, by_model=False)
    return [
        f"{name!r} is read as text, as when this scenario was saved. Under a new --name it would be {what}."
        for names, what in ((today.conversations, "a conversation"), (today.files, "attached files"))
        for name in names
        if name not in (*columns.conversations, *columns.files)
    ]


class CellReader:
    """Reads the cells of conversations and files. Each file is checked, and becomes a reference."""

    def __init__(self, table: Table, columns: Columns, settings: Settings) -> None:
        self._columns, self._settings, self._folders = columns, settings, Folders(table, settings)
        self._known: dict[Path, Attachment] = {}

    def values(self, place: str, row: dict[str, str]) -> Values:
        values: Values = dict(row)
        for name, cell in row.items():
            try:
                if name in self._columns.conversations:
                    values[name] = self._conversation(cell)
                elif name in self._columns.files:
                    values[name] = self._files(cell)
            except ValueError as error:
                raise InputError(encodable(f"{place}, in {name!r}: {error}")) from error
        return values

    def _files(self, cell: str) -> str | list[str]:
        if cell.strip() in ("", "[]"):
            return [] if cell.strip() else ""
        if not (names := _named(cell)):
            raise ValueError(
                f"{brief(cell, 60)!r} is not the path or data URL of an image or a PDF, as the column's "
                f"other cells are. Mend it or remove the row. {AS_TEXT}"
            )
        found = [str(self._attached(name)) for name in names]
        return found if conversations.listed(cell) else found[0]

    def _conversation(self, cell: str) -> list[Any]:
        if cell.strip() in ("", "[]"):
            return []
        if not (messages := conversations.read(cell)):
            raise ValueError(
                f"{brief(cell, 60)!r} is not a conversation, as the column's other cells are. Write it as "
                f'[{{"role": "user", "content": "..."}}], with the roles system, user, assistant and tool.'
            )
        for slot in conversations.slots(messages):
            if LINK.match(value := slot.value.strip()):
                continue
            bare = slot.is_bare or (slot.key == "file_data" and not _named(value))
            slot.fill(str(self._attached(f"data:application/pdf;base64,{value}" if bare else value, True)))
        return messages

    def _attached(self, name: str, confined: bool = False) -> Attachment:
        """Check a file. One that is `confined` was named inside a message, whose sender could name any."""
        if start := DATA_URL.match(name):
            return self._inline(name[start.end() :])
        path = self._folders.find(name)
        if path is None or (confined and not self._folders.hold(path)):
            raise ValueError(f"{brief(name)!r} is not in {self._folders}. Mend the path or remove the row.")
        if path not in self._known:
            try:
                content = limits.read_bytes(path, limits.ATTACHMENT)
            except InputError as error:
                raise ValueError(str(error)) from error
            root = self._folders.root
            shown = path.relative_to(root) if path.is_relative_to(root) else path
            self._known[path] = Attachment(_checked(content, repr(name)).kind, str(shown), hash_of(content))
        return self._known[path]

    def _inline(self, data: str) -> Attachment:
        try:
            content = base64.b64decode(unquote_to_bytes(data) + b"==")
        except ValueError as error:
            raise ValueError(
                "the data is cut short. A spreadsheet cuts long cells, so give a path."
            ) from error
        kind = _checked(content, "the data").kind
        attachments.keep(self._settings, content)
        return Attachment(kind, "", hash_of(content))


def _checked(content: bytes, name: str) -> File:
    try:
        return File.of(content)
    except ValueError as error:
        raise ValueError(f"{name} {error}. Replace it or remove the row.") from error


def refuse_unsendable(table: Table, columns: Columns) -> None:
    """Refuse a conversation with a part that the built-in agent would have to leave out."""
    for name in columns.conversations:
        for number, cell in _filled(table, name):
            messages = conversations.read(cell) or []
            for slot in conversations.slots(messages):
                if not LINK.match(slot.value.strip()):
                    slot.fill(str(Attachment(attachments.IMAGE, "", hash_of(b""))))
            try:
                for message in messages:
                    conversations.pieces(message)
            except ValueError as error:
                raise InputError(f"Row {number} of {table.name}, in {name!r}: a message {error}.") from error
