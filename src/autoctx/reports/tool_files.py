"""The folder knowledge/<scenario>/tools/. Nothing is ever run or imported from it."""

import json
from pathlib import Path

from autoctx.core.bundle import Bundle, tool_file
from autoctx.reports import files
from autoctx.reports.markdown import link, section, write_page

HEADER = "# Written by a model, and run only in a sandbox. This is a copy: editing it changes nothing."


def write_tools(folder: Path, served: Bundle, draft: Bundle) -> None:
    """A file is named by its content, so one that is there already is left as it is."""
    folder.mkdir(exist_ok=True)
    index, standing = folder / "index.md", served.of("program")
    groups = {
        "Served": standing,
        "In the draft, unconfirmed": [p for p in draft.of("program") if p not in standing],
    }
    lines = []
    for title, programs in groups.items():
        lines += section(title, [link(tool_file(p), folder / tool_file(p), index) for p in programs])
        for program in (p for p in programs if not (folder / tool_file(p)).exists()):
            examples = [f"# {json.dumps(example)}" for example in json.loads(program.answer)]
            text = [HEADER, "", program.text, "", "", "# Its own examples, which it passed:", *examples, ""]
            files.write(folder / tool_file(program), "\n".join(text))
    if lines or index.exists():
        write_page(index, "Tools", lines or ["", "None is in use."])
