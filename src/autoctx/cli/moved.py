"""Answers a command line that was written for autocontext 0.18: it is respelled, or told what to use.

The tables are only read after click has refused the line, and so before anything has run. They cost other
commands nothing, stay out of `--help`, and give way to any command or flag that is added later.
"""

import os
import re
from collections.abc import Mapping

from click import NoSuchOption, UsageError

from autoctx.core.settings import PREFIX
from autoctx_runtime.errors import InputError

# A key is a pattern for the command and the flag, such as "status --run-id". The first that matches holds.
RESPELLED = {
    r"(status|watch|show|export) --run-id": "",  # its value is the argument
    r"(simulate|investigate) --save-as": "--name",
    r"queue add -r": "--rubric",
}
ALWAYS_SO = r"run --skip-preflight|(scenario create|new-scenario) --non-interactive"
SETTINGS = {
    r"(export|export-training-data|import-package) --db-path": "DB_PATH",
    r"(export|export-training-data) --runs-root": "RUNS_ROOT",
    r"(export|export-training-data|import-package) --knowledge-root": "KNOWLEDGE_ROOT",
    r"simulate --provider|train --agent-provider": "AGENT_PROVIDER",
    r"train --agent-model": "MODEL_COMPETITOR",
}
SUBCOMMANDS = {"serve": "http", "queue": "add"}
"""What a group does when it is given only flags."""

IN_THE_SPEC = "Edit the spec that it writes under specs/."
FLAGS = {
    r" --(install|show)-completion": 'In .bashrc: eval "$(_AUTOCTX_COMPLETE=bash_source autoctx)"',
    r"(export|export-training-data|import-package) --(skills-root|claude-skills-path)": (
        "Only `autoctx export --format skill -o FOLDER` writes a skill."
    ),
    r"run --(serve|port)": "Start `autoctx serve http` beside the run, which shows it live.",
    r"run --preset": "Give --gens or a cap such as --max-rollouts; --dry-run shows the plan.",
    r"watch --interval": "Leave it out: each change is shown as it happens.",
    r"resume --scenario": "Leave it out: a run knows its scenario.",
    r"tui --(port|connect)": "It reads the workspace that it starts in. Others open `autoctx serve http`.",
    r"solve --generation-time-budget|improve --claude-max-total-seconds|(improve|judge) --timeout": (
        "Give --max-minutes, which limits the whole run."
    ),
    r"(solve|improve) --simplicity-mode": "Ask for brevity in the goal or the rubric.",
    r"improve --verify-(suffix|timeout)": (
        "Give --verify-cmd a script, which can copy {file} to any name and set a shorter limit itself."
    ),
    r"improve --(checkpoint-\w+|(no-)?ndjson-include-output)": (
        "Every round is stored: `autoctx replay RUN --generation N --json` has its output."
    ),
    r"(investigate|queue add) --browser-url": (
        "Nothing opens a browser. Put the page's text in the goal, or in the task's reference_context."
    ),
    r"investigate --mode": "An investigation is always played step by step, so leave it out.",
    r"(simulate|investigate) --(max-steps|hypotheses|variables|sweep)": IN_THE_SPEC,
    r"simulate --runs": "Give --gens, or a cap such as --max-rollouts.",
    r"simulate --replay": "Use `autoctx replay RUN`, or `autoctx evaluate NAME` to play it again.",
    r"simulate --compare-(left|right)": "Use `autoctx compare NAME served draft`.",
    r"simulate --(export|format)": "Use `autoctx report RUN`, or `autoctx export --scenario NAME`.",
    r"(scenario create|new-scenario) --list(-families)?": (
        "--help names the templates, and `autoctx scenario list` the families."
    ),
    r"(scenario create|new-scenario) --judge-model": f"Set {PREFIX}JUDGE_MODEL.",
    r"queue add --min-rounds": "A task ends at its --threshold, so raise that.",
    r"queue add --provider": f"A queued run takes {PREFIX}AGENT_PROVIDER from `autoctx up`.",
    r"export-training-data --include-matches": "`autoctx snapshot` writes every attempt.",
    r"export-training-data --include-quarantined": "Nothing is quarantined, so leave it out.",
    r"campaign run --state-root": f"A campaign's state is in the workspace; see {PREFIX}RUNS_ROOT.",
    r"train --max-experiments": "Give --gens. Without it there are as many as fit, and with 0 there is none.",
    r"train --(train-steps|learning-rate|vocab-size|num-layers|fine-tune-type|val-select)": (
        "How a student is trained is its recipe, which experiments tune. --recipe gives the first."
    ),
    r"train --(elite-fraction|dedupe.*|score-conditioned|loss-weight-.*|augmenter)": (
        "Choose the records yourself: edit what `autoctx export-training-data` writes, and give it to --data."
    ),
    r"train --((per-device-)?memory-limit|scale-profile|device-count|sharding-strategy|base-model-\w+"
    r"|deployment-target-vram|trl-mode|max-completion-length|grpo-beta|opd-.*|teacher-model)": (
        "A student learns from records on one device. For another trainer, use "
        "`autoctx export-training-data --format chat`."
    ),
}
COMMANDS = {
    r"commands|capabilities": "`autoctx --help` lists every command.",
    r"worker": "`autoctx up` works through the queue, with --jobs runs at once.",
    r"ab-test": "`autoctx compare SCENARIO A B` plays two prompts, models or bundles on the same cases.",
    r"benchmark|rescore": "`autoctx evaluate SCENARIO` scores what is served, with today's scorer.",
    r"ecosystem": "Run the scenario with one provider and then another: each run goes on from the draft.",
    r"self-improve|train-r1": "Use `autoctx train`, or `export-training-data` for another trainer.",
    r"wait": "`autoctx watch RUN` returns when a run ends, and a campaign can call a webhook.",
    r"ambient": "`autoctx campaign schedule FILE` and `autoctx up` improve scenarios every night.",
    r"analytics": "Use `autoctx report RUN --html`, `autoctx memory trend`, or `autoctx snapshot` for SQL.",
    r"epoch": (
        "A new epoch starts by itself when the agent or scorer changes, and needs no approval. "
        "`autoctx history SCENARIO` lists the trials."
    ),
    r"hermes (export|validate)-skill|skills": (
        "`autoctx export --format skill` writes what was learned as a skill, and `autoctx serve mcp` lets an "
        "agent drive autoctx."
    ),
    r"hermes": (
        "Hermes's own files are not read. `autoctx memory record SCENARIO --from FILE` takes logs of chats, "
        f"and {PREFIX}AGENT_PROVIDER=hermes makes it the model."
    ),
    r"probes": "Give your checks to --scorer or --verify-cmd. `autoctx evaluate --fail-under 0.9` guards CI.",
    r"share": "`autoctx export` writes what was learned, without cases or records.",
    r"mission (create|run)": "`autoctx mission GOAL --verify-cmd COMMAND` makes a mission and runs it.",
    r"mission (status|list|artifacts|pause|resume|cancel)": (
        "A mission is a run: use `autoctx list`, and `status`, `show`, `stop` or `resume` with its id."
    ),
    r"campaign audit (list|resolve)": (
        "`autoctx campaign status` shows held winners; `campaign approve` and `campaign reject` settle them."
    ),
}


def _match(table: Mapping[str, str], text: str) -> str | None:
    return next((value for pattern, value in table.items() if re.fullmatch(pattern, text)), None)


def respelled(words: list[str], error: UsageError) -> list[str] | None:
    """Return the words as autoctx spells them, or None if they are no old spelling.

    Raises InputError, with the replacement, for what only autocontext can do.
    """
    path = error.ctx.command_path.split()[1:] if error.ctx else []
    command = " ".join(path)
    for length in (3, 2, 1):
        old = " ".join(words[:length])
        if len(words) >= length > len(path) and (instead := _match(COMMANDS, old)):
            raise InputError(f"autocontext's `{old}` is not here. {instead}")
    if command in SUBCOMMANDS and (isinstance(error, NoSuchOption) or words == ["serve"]):
        return [command, SUBCOMMANDS[command], *words[1:]]
    if command == "queue add" and "-p" in words and "--priority" in error.format_message():
        raise InputError(f"{error.format_message()} A task's text goes in --task-prompt.")
    return _flag(words, command, error.option_name) if isinstance(error, NoSuchOption) else None


def _flag(words: list[str], command: str, flag: str) -> list[str] | None:
    key = f"{command} {flag}"
    if instead := _match(FLAGS, key):
        raise InputError(f"autocontext's `{key.strip()}` is not here. {instead}")
    at = next((at for at, word in enumerate(words) if word.partition("=")[0] == flag), None)
    if at is None:
        return None
    before, rest = words[:at], words[at].split("=", 1)[1:] + words[at + 1 :]
    if re.fullmatch(ALWAYS_SO, key):
        return before + rest
    new, setting = _match(RESPELLED, key), _match(SETTINGS, key)
    if new is None and setting is None:
        return None
    if not rest or rest[0].startswith("--"):
        raise InputError(f"{flag} needs a value.")
    if setting:
        os.environ[PREFIX + setting] = rest.pop(0)
    return [*before, *([new] if new else []), *rest]
