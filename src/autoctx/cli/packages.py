"""export and import-package."""

import json
import os
import shlex
import sys
from typing import Any

from click import Choice, argument, command, option

from autoctx.cli import flags
from autoctx.cli.output import say, say_json, show


@command()
@argument("run_id", metavar="RUN", required=False)
@option("--scenario", "-s", help="What this scenario serves now. With RUN, what it served when that ended.")
@option("--draft", is_flag=True, help="The best draft, which no trial has confirmed.")
@option(
    "--format",
    type=Choice(["json", "skill", "pi-package", "agents-md"]),
    default="json",
    help="Default: json.",
)
@option("--output", "-o", metavar="PATH", help="Default: stdout, skills/NAME, NAME-pi-package or AGENTS.md.")
@flags.as_json
def export(as_json: bool, **options: Any) -> None:
    """Write what a scenario has learned, for other agents or another workspace."""
    from autoctx.api import exporting

    done = exporting.export(**options)
    say((f"Warning: {warning}" for warning in done.warnings), sys.stderr)
    if as_json:
        say_json(json.loads(done.package.to_json()) | ({"path": done.path} if done.path else {}))
    elif done.path is None:
        print(json.dumps(json.loads(done.package.to_json()), indent=2))
    else:
        install = f"Use it: pi install {shlex.quote(os.path.join(os.curdir, done.path))}"  # noqa: PTH118
        say([f"Wrote {done.path}.", *[install] * (options["format"] == "pi-package")])


@command("import-package")
@argument("package", metavar="FILE")
@option("--scenario", "-s", help="The scenario to take it. Default: the package's own.")
@option(
    "--conflict",
    type=Choice(["merge", "overwrite", "skip"]),
    default="merge",
    help="Where there is a draft: add to it (default), replace what it has learned, or do nothing.",
)
@flags.as_json
def import_package(package: str, as_json: bool, **options: Any) -> None:
    """Take a package, a skill, a Pi package or an AGENTS.md into the draft. A trial decides on serving it."""
    from autoctx.api import importing

    done = importing.import_package(package, **options)
    show(as_json, done, done.lines())
