"""The page's files, which are served as they are written."""

from functools import cache
from importlib.resources import files

TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


@cache
def assets() -> dict[str, str]:
    """Each file's text, by its name. A request chooses among these, so it can name no other file."""
    folder = files("autoctx.serve.web").joinpath("static")
    found = sorted(folder.iterdir(), key=lambda file: file.name)
    return {file.name: file.read_text(encoding="utf-8") for file in found if media_type(file.name)}


def media_type(name: str) -> str | None:
    return TYPES.get(name.rpartition(".")[2])
