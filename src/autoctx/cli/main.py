"""The command's entry point: every failure leaves as one message and an exit status."""

import io
import os
import sys

import typer

from autoctx.cli import reading, running, serving, upkeep
from autoctx.cli.output import fail
from autoctx.core.errors import AutoctxError
from autoctx.core.settings import PREFIX

app = typer.Typer(
    help="Improves an agent from scored attempts, and serves a change only when a matched trial proves it.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
)
for command in (running.run, running.resume, running.stop, reading.status, reading.watch, reading.show):
    app.command()(command)
app.command("list")(reading.list_runs)
for command in (reading.replay, reading.report, running.evaluate, serving.context, serving.promote):
    app.command()(command)
for command in (serving.rollback, serving.history, upkeep.verify, upkeep.rebuild, upkeep.doctor):
    app.command()(command)

scenario = typer.Typer(help="List and describe scenarios.", rich_markup_mode=None)
scenario.command("list")(upkeep.list_scenarios)
scenario.command("show")(upkeep.show_scenario)
app.add_typer(scenario, name="scenario")


def main() -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    try:
        return int(app(sys.argv[1:] or ["--help"], prog_name="autoctx", standalone_mode=False) or 0)
    except AutoctxError as error:
        return fail(str(error), error.exit_code)
    except typer.TyperException as error:
        return fail(f"{error.format_message()} See `autoctx --help`.", error.exit_code)
    except (KeyboardInterrupt, typer.Abort):
        return fail("Interrupted.", running.INTERRUPTED)
    except OSError as error:
        return fail(f"{error}. Check the path, its permissions and the free space.", 1)
    except Exception as error:
        if os.environ.get(f"{PREFIX}DEBUG"):
            raise
        return fail(f"Unexpected {error!r}. Nothing stored is lost; {PREFIX}DEBUG=1 shows the traceback.", 1)
