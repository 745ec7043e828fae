"""A run or a night as one file: the page itself, with the API's answers in place of a server."""

import json
import re
from base64 import b64encode
from dataclasses import asdict, dataclass
from hashlib import sha256
from html import escape
from urllib.parse import quote

from autoctx.api import diffs, nights
from autoctx.api.night_view import night_view
from autoctx.api.run_view import run_view
from autoctx.core.run import now
from autoctx.reports import run_files
from autoctx.serve.web.assets import assets
from autoctx.store.database import Database

START = 'import "main.js";'


@dataclass(frozen=True)
class Report:
    name: str
    """The id of the run or the night."""
    html: str


def report(db: Database, name: str) -> Report:
    """`name` is a run, a night or a campaign. The file holds what was learned, and no attempt."""
    if not nights.names_night(db, name):
        answers, text = _run(db, name), run_files.report(db, name)
        return Report(name, _page(f"/runs/{name}", answers, name, text))
    night = night_view(db, name)
    name, answers = night.report.night, {f"/nights/{night.report.night}": night}
    for part in night.report.scenarios:
        answers |= _run(db, part.run.run_id) if part.run else {}
    return Report(name, _page(f"/nights/{name}", answers, name, nights.status(db, name)[1]))


def _run(db: Database, run_id: str) -> dict[str, object]:
    view = run_view(db, run_id)
    old, new = (view.trial.served, view.trial.candidate) if view.trial else (view.opening, view.result.draft)
    return {f"/runs/{run_id}": view, f"/diff?before={old}&after={new}": diffs.diff(db, old, new)}


def _page(home: str, answers: dict[str, object], title: str, text: str) -> str:
    """The modules become data URLs, which need names in place of relative paths."""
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
