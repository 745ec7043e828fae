"""The command's entry point: every failure leaves as one message and an exit status."""

import io
import os
import sys
from contextlib import suppress

import click

from autoctx.cli import (
    campaigns,
    deploying,
    goals,
    judging,
    mcp,
    measuring,
    memory,
    packages,
    page,
    reading,
    running,
    sandboxes,
    serving,
    studies,
    training,
    upkeep,
)
from autoctx.cli.output import fail
from autoctx.core.errors import AutoctxError, InputError, explained
from autoctx.core.settings import PREFIX
from autoctx.core.text import brief, encodable

scenario = click.Group(
    "scenario",
    [upkeep.list_scenarios, upkeep.show_scenario, goals.create],
    no_args_is_help=False,
    help="List, describe and create scenarios.",
)
serve = click.Group("serve", [mcp.mcp, page.http], no_args_is_help=False, help="Serve the web page, or MCP.")
app = click.Group(
    "autoctx",
    [
        *(running.run, running.resume, running.stop),
        *(goals.solve, goals.simulate, goals.investigate, goals.mission, judging.judge, judging.improve),
        *(measuring.evaluate, measuring.compare, measuring.ablate, memory.memory),
        *(reading.status, reading.watch, reading.show, reading.list_runs, reading.replay, reading.report),
        *(serving.context, serving.promote, serving.rollback, serving.history),
        *(packages.export, packages.import_package),
        *(studies.kernel, studies.evolve, sandboxes.sandboxes),
        *(training.export_training_data, training.train, training.models),
        *(campaigns.campaign, deploying.up, deploying.queue, serve),
        *(upkeep.verify, upkeep.rebuild, upkeep.backup, upkeep.snapshot, upkeep.doctor, scenario),
    ],
    help="Improves an agent from scored attempts, and serves a change only when a matched trial proves it.",
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
)
click.version_option(package_name="autoctx")(app)
app.add_command(goals.create, "new-scenario")
app.add_command(mcp.mcp, "mcp-serve")


def main() -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    try:
        if unread := [encodable(word) for word in sys.argv[1:] if encodable(word) != word]:
            raise InputError(f"{brief(unread[0])!r} is not UTF-8. Rename or retype it, or set PYTHONUTF8=1.")
        return int(app(sys.argv[1:] or ["--help"], prog_name="autoctx", standalone_mode=False) or 0)
    except AutoctxError as error:
        return fail(str(error), error.exit_code)
    except click.ClickException as error:
        return fail(f"{error.format_message()} See `autoctx --help`.", error.exit_code)
    except (KeyboardInterrupt, click.Abort):
        return fail("Interrupted.", running.INTERRUPTED)
    except OSError as error:
        return fail(explained(error), 1)
    except Exception as error:
        if os.environ.get(f"{PREFIX}DEBUG"):
            raise
        return fail(
            f"Unexpected {explained(error)}. Nothing stored is lost; {PREFIX}DEBUG=1 shows the traceback.", 1
        )


def console() -> int:
    """Skips the interpreter's teardown, a fifth of a short command's time, unless Prefect needs it."""
    code = main()
    if "prefect" not in sys.modules:
        with suppress(OSError):  # a closed pipe
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(code)
    return code
