"""The command's entry point: every failure leaves as one message and an exit status."""

import gc
import io
import os
import sys
from contextlib import suppress

import click

from autoctx.cli import runs
from autoctx.cli.common import app, fail, show
from autoctx.core.errors import explained
from autoctx.core.settings import PREFIX
from autoctx.core.text import brief
from autoctx_runtime.errors import AutoctxError, InputError
from autoctx_runtime.text import encodable
from autoctx_runtime.version import VERSION

OBJECTS_AT_START, OBJECTS_PER_COLLECTION = 500_000, 100_000
"""Imports make many objects and little garbage, so the first collection waits for longer."""


def _version(context: click.Context, _: click.Parameter, asked: bool) -> None:
    if asked:
        about = {"package": "autoctx", "version": VERSION, "runtime": "python"}
        show("--json" in sys.argv, about, [f"autoctx, version {VERSION}"])
        context.exit()


click.option(
    "--version", is_flag=True, expose_value=False, is_eager=True, callback=_version, help="Show the version."
)(app)


def _run(words: list[str]) -> int:
    if sorted(words) == ["--json", "--version"]:
        words = ["--version"]
    try:
        return int(app(words, prog_name="autoctx", standalone_mode=False) or 0)
    except click.UsageError as error:
        from autoctx.cli.moved import respelled

        if (again := respelled(words, error)) is None:
            raise
    return _run(again)


def main() -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    try:
        if unread := [encodable(word) for word in sys.argv[1:] if encodable(word) != word]:
            raise InputError(f"{brief(unread[0])!r} is not UTF-8. Rename or retype it, or set PYTHONUTF8=1.")
        return _run(sys.argv[1:] or ["--help"])
    except AutoctxError as error:
        return fail(str(error), error.exit_code)
    except click.ClickException as error:
        command = error.ctx.command_path if isinstance(error, click.UsageError) and error.ctx else "autoctx"
        return fail(f"{error.format_message()} See `{command} --help`.", error.exit_code)
    except (KeyboardInterrupt, click.Abort):
        return fail("Interrupted.", runs.INTERRUPTED)
    except OSError as error:
        return fail(explained(error), 1)
    except Exception as error:
        if os.environ.get(f"{PREFIX}DEBUG"):
            raise
        return fail(
            f"Unexpected {explained(error)}. Nothing stored is lost; {PREFIX}DEBUG=1 shows the traceback.", 1
        )


def console() -> int:
    """Run `main` as a process of its own, with less garbage collection and a short teardown.

    The teardown would take a fifth of a short command's time, but Prefect needs its exit handlers.
    """
    gc.set_threshold(OBJECTS_AT_START)
    gc.callbacks.append(lambda *_: gc.set_threshold(OBJECTS_PER_COLLECTION))
    code = main()
    if "prefect" not in sys.modules:
        with suppress(OSError):  # a closed pipe
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(code)
    gc.freeze()
    return code
