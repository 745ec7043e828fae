"""The command's entry point: every failure leaves as one message and an exit status."""

import io
import os
import sys
from collections.abc import Callable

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
COMMANDS: dict[str, Callable[..., None]] = {
    "run": running.run,
    "resume": running.resume,
    "stop": running.stop,
    "status": reading.status,
    "watch": reading.watch,
    "show": reading.show,
    "list": reading.list_runs,
    "replay": reading.replay,
    "report": reading.report,
    "evaluate": running.evaluate,
    "context": serving.context,
    "promote": serving.promote,
    "rollback": serving.rollback,
    "history": serving.history,
    "verify": upkeep.verify,
    "rebuild": upkeep.rebuild,
    "doctor": upkeep.doctor,
}
for name, command in COMMANDS.items():
    app.command(name)(command)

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
