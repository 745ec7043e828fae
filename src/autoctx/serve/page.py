"""The web page's files, and a run or a night as one file with the API's answers inside."""

import json
import re
import sys
from base64 import b64encode
from dataclasses import asdict, dataclass
from functools import cache
from hashlib import sha256
from html import escape
from importlib.resources import files
from urllib.parse import quote

from autoctx.api import campaigns
from autoctx.core.run import now
from autoctx.reports import overview, run_files
from autoctx.reports.overview import night_view
from autoctx.reports.views import run_view
from autoctx.store.database import Database

TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


@cache
def assets() -> dict[str, str]:
    """Return each file's text, by its name. A request chooses among these, so it can name no other file."""
    folder = files("autoctx.serve").joinpath("static")
    found = sorted(folder.iterdir(), key=lambda file: file.name)
    return {file.name: file.read_text(encoding="utf-8") for file in found if media_type(file.name)}


def media_type(name: str) -> str | None:
    return TYPES.get(name.rpartition(".")[2])


START = 'import "main.js";'


@dataclass(frozen=True)
class Report:
    name: str
    """The id of the run or the night."""
    html: str


def report(db: Database, name: str) -> Report:
    """Build the HTML report of a run, a night or a campaign.

    The file holds what was learned, and no attempt.
    """
    if not campaigns.names_night(db, name):
        answers, text = _run(db, name), run_files.report(db, name)
        return Report(name, _page(f"/runs/{name}", answers, name, text))
    night = night_view(db, name)
    name, answers = night.report.night, {f"/nights/{night.report.night}": night}
    for trial in night.held:
        answers |= _diff(db, trial.served, trial.candidate)
    for part in night.report.scenarios:
        answers |= _run(db, part.run.run_id) if part.run else {}
    return Report(name, _page(f"/nights/{name}", answers, name, campaigns.night_status(db, name)[1]))


def _run(db: Database, run_id: str) -> dict[str, object]:
    view = run_view(db, run_id)
    return {f"/runs/{run_id}": view} | _diff(db, *view.compared)


def _diff(db: Database, old: str, new: str) -> dict[str, object]:
    """Return the whole diff, since a saved report has no server to ask for more."""
    return {f"/diff?before={old}&after={new}": overview.diff(db, old, new, limit=sys.maxsize)}


def _page(home: str, answers: dict[str, object], title: str, text: str) -> str:
    """Build a page that stands alone. Its modules become data URLs, which need names for relative paths."""
    files = assets()
    modules = {
        name: "data:text/javascript;base64," + _base64(re.sub(r'from "\./', 'from "', source).encode())
        for name, source in files.items()
        if name.endswith(".js")
    }
    imports, style = json.dumps({"imports": modules}), files["style.css"]
    data = json.dumps({"home": home, "at": now(), "answers": answers}, default=asdict).replace("<", "\\u003c")
    policy = (
        f"default-src 'none'; script-src data: {_hash(imports)} {_hash(START)}; style-src {_hash(style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    head = f"""<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{escape(title)} - autoctx</title>
<link rel="icon" href="data:image/svg+xml,{quote(files["icon.svg"])}">
<style>{style}</style>
<script type="application/json" id="snapshot">{data}</script>
<script type="importmap">{imports}</script>
<script type="module">{START}</script>"""
    before, _, after = re.split(r"<!-- /?served -->", files["index.html"])
    after = re.sub(r"(?<=<noscript>).*(?=</noscript>)", lambda _: f"<pre>{escape(text)}</pre>", after)
    return before + head + after


def _base64(content: bytes) -> str:
    return b64encode(content).decode()


def _hash(source: str) -> str:
    return f"'sha256-{_base64(sha256(source.encode()).digest())}'"
