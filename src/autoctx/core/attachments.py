"""Images and PDFs in a row's input.

A case holds no file, only a reference such as `[image scans/7.png 3fa9c2d1e0b47788]`. So roles and reports
read a few words, and since the last is a hash of the content, a changed file makes another case. A file that
came as a data URL has no path, and is kept in the workspace under its hash.
"""

import base64
import hashlib
import io
import logging
import math
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, cast

from autoctx.core import known, limits
from autoctx_runtime.errors import InputError
from autoctx_runtime.text import REFERENCE, hashes_in

if TYPE_CHECKING:
    from PIL.Image import Image
    from pypdf import PdfReader

    from autoctx.core.settings import Settings

IMAGE, PDF = "image", "PDF"
PDF_TYPE = "application/pdf"
SENT_AS_THEY_ARE = {"PNG": "png", "JPEG": "jpeg", "MPO": "jpeg", "GIF": "gif", "WEBP": "webp"}
FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")
PICTURE_TOKENS = 6500
"""The most for a page, or for an image that a model scales to its own tiles."""
PATCH = 28
"""Pixels along the smallest patch into which a model cuts an image. Some charge two tokens for one."""


@dataclass(frozen=True)
class File:
    """An attachment's content, whose type is read from that and never from a name."""

    content: bytes = field(repr=False)
    media_type: str
    tokens: int = 0
    """The most that its pictures can count for."""
    pictures: int = 1

    @classmethod
    def of(cls, content: bytes) -> "File":
        """Check an image or a PDF, or raise ValueError with the rest of a sentence about it."""
        return _pdf(content) if content[:1024].lstrip().startswith(b"%PDF-") else _image(content)

    @property
    def kind(self) -> str:
        return PDF if self.media_type == PDF_TYPE else IMAGE

    @property
    def base64(self) -> str:
        return base64.b64encode(self.content).decode()

    @property
    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"

    @property
    def most_tokens(self) -> int:
        """A PDF is read both as pictures and as text, of which no token is shorter than a byte."""
        return self.tokens + (_text_size(self.content) if self.kind == PDF else 0)


def _image(content: bytes) -> File:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(content), formats=FORMATS) as image:
            patches = math.ceil(image.width / PATCH) * math.ceil(image.height / PATCH)
            tokens, form = max(PICTURE_TOKENS, 2 * patches), SENT_AS_THEY_ARE.get(image.format or "")
            if form:
                image.draft(None, (64, 64))  # a JPEG then decodes quickly
                image.load()
                return File(content, f"image/{form}", tokens)
            if getattr(image, "n_frames", 1) == 1:
                return File(as_png(image), "image/png", tokens)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ValueError("is damaged, or is no PNG, JPEG, GIF, WebP, BMP, TIFF or PDF") from error
    raise ValueError("is a TIFF of several pages, which has to be saved as a PDF")


def as_png(image: "Image") -> bytes:
    """Write a picture as PNG. Grey of more than eight bits is stretched, since Pillow would cut it off."""
    if image.mode.startswith(("I", "F")):
        image = image.convert("F")
        low, high = cast(tuple[float, float], image.getextrema())
        scale = 255 / (high - low or 1)
        image = image.point(lambda value: (value - low) * scale).convert("L")
    plain = image if image.mode in ("1", "L", "P", "RGB", "RGBA") else image.convert("RGBA")
    plain.save(saved := io.BytesIO(), "PNG")
    return saved.getvalue()


def _reader(content: bytes) -> "PdfReader":
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # it warns of each slip that it reads past
    return PdfReader(io.BytesIO(content))


def _pdf(content: bytes) -> File:
    try:
        pages = len(_reader(content).pages)
    except Exception as error:  # a damaged file raises any kind
        raise ValueError("is a PDF that is damaged, or locked with a password") from error
    return File(content, PDF_TYPE, PICTURE_TOKENS * pages, pages)


_text_sizes: dict[str, int] = {}


def _text_size(content: bytes) -> int:
    if (name := hash_of(content)) not in _text_sizes:
        try:
            texts = (page.extract_text() for page in _reader(content).pages)
            _text_sizes[name] = sum(len(text.encode(errors="replace")) for text in texts)
        except Exception:  # a vendor may read what pypdf cannot
            _text_sizes[name] = len(content)
    return _text_sizes[name]


def hash_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def store_of(settings: "Settings") -> Path:
    return settings.root / Path(settings.get(known.RUNS_ROOT)).expanduser() / ".attachments"


@dataclass(frozen=True)
class Attachment:
    kind: str
    path: str
    """From the workspace. Empty for one that came in its row."""
    hash: str

    @classmethod
    def named(cls, text: object) -> "Attachment | None":
        found = REFERENCE.fullmatch(text) if isinstance(text, str) else None
        return cls(found[1], found[2] or "", found[3]) if found else None

    def __str__(self) -> str:
        return f"[{' '.join(filter(None, (self.kind, self.path, self.hash)))}]"

    def content(self, settings: "Settings") -> bytes:
        """Read the file, which has to be what it was when its row was read."""
        place = settings.root / self.path if self.path else store_of(settings) / self.hash
        if not place.is_file() or hash_of(found := limits.read_bytes(place, limits.ATTACHMENT)) != self.hash:
            raise InputError(
                f"{place} is gone or has changed since its row was read. Put it back, or start a new run on "
                "the data file."
            )
        return found

    def file(self, settings: "Settings") -> File:
        return File.of(self.content(settings))


def keep(settings: "Settings", content: bytes) -> None:
    """Store a file that came in its row."""
    from autoctx.core.workspace import keep_out_of_git, make_folder

    if not (place := store_of(settings) / hash_of(content)).exists():
        make_folder(place.parent)
        keep_out_of_git(place.parent)
        (partial := place.with_name(uuid.uuid4().hex)).write_bytes(content)
        partial.replace(place)


def erase(settings: "Settings", gone: Iterable[str], staying: Iterable[str]) -> None:
    """Delete the stored files of the inputs that are `gone`, unless one that stays has them too."""
    unused = {name for text in gone for name in hashes_in(text)}
    for name in unused.difference(*map(hashes_in, staying if unused else ())):
        (store_of(settings) / name).unlink(missing_ok=True)
