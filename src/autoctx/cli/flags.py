"""Arguments and flags that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

from click import argument, option

Command = TypeVar("Command", bound=Callable[..., Any])

as_json = option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
run_id = argument("run_id", metavar="RUN")
scenario = argument("scenario")
GENS = "Generations. Default: to a cap or a plateau."
gens = option("--iterations", "--gens", "-g", "gens", type=int, help=GENS)
generation = option("--generation", type=int, help="A generation's number. Default: the latest.")
price = option(
    "--price", multiple=True, metavar="MODEL=IN/OUT", help="Dollars per million tokens. Repeatable."
)


def bundle(default: str) -> Callable[[Command], Command]:
    help = f"Which bundle; none is the baseline. Default: {default}."
    return option("--bundle", default=default, metavar="served|draft|none|DIGEST", help=help)


def together(*flags: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def add(command: Command) -> Command:
        for flag in reversed(flags):
            command = flag(command)
        return command

    return add


limits = together(
    option("--max-rollouts", type=int, help="The most attempts on cases, the trial's included."),
    option("--max-calls", type=int, help="The most calls to models, your agent and your scorer."),
    option("--max-usd", type=float, help="The most dollars."),
    option("--max-minutes", type=float, help="The most running time, summed over resumes."),
    option("--concurrency", type=int, help="The most calls between claim and commit. Default: 4."),
)
verify_cmd = option(
    "--verify-cmd",
    metavar="COMMAND",
    help="Gets the output on stdin and as {file}. Unless it exits 0, the score is 0.",
)
columns = together(
    option("--input", multiple=True, metavar="COL", help="What the agent reads. Repeatable."),
    option("--expected", metavar="COL", help="The right answer."),
    option("--group", metavar="COL", help="Rows that belong together, such as one customer's."),
    option("--must-pass", metavar="COL", help="Marks rows that a promoted bundle has to pass."),
    option("--name", help="The scenario's name. Default: the file's stem."),
)
own_agent = together(
    option(
        "--agent",
        help="A command, module:function or URL; with --repo, a coding agent. Default: the competitor.",
    ),
    option(
        "--timeout",
        type=float,
        help="Seconds for one answer or score. Default: 120, 600 for a model, 900 with --repo.",
    ),
    option("--usd-per-rollout", type=float, help="The most that one call of your agent costs."),
    option("--agent-version", help="A new one discards remembered scores."),
)
repository = together(
    option(
        "--repo", metavar="FOLDER", help="Each row is a task for a coding agent, in a scratch copy of this."
    ),
    option(
        "--check", metavar="COMMAND", help="With --repo: exits 0 if the task is done. May hold {expected}."
    ),
    option(
        "--protect",
        multiple=True,
        metavar="PATTERN",
        help="With --repo: files whose changes do not count, besides tests; !PATTERN exempts. Repeatable.",
    ),
    option("--skill", metavar="NAME", help="With --repo: the bundle becomes this skill, and not AGENTS.md."),
)
agent = together(
    own_agent,
    option(
        "--scorer", help="exact (default), contains, number, json, f1, judge, module:function or a command."
    ),
    option(
        "--rubric", metavar="TEXT|FILE", help="What the judge looks for: a text, or a file, or a task spec."
    ),
    verify_cmd,
    repository,
)
tools = option(
    "--tools/--no-tools", default=None, help="Let the architect write tools. Default: in environments."
)
routing = together(
    option("--file", "files", multiple=True, metavar="PATH", help="A file at hand. Repeatable."),
    option("--event", default="", help="What has just happened, such as pre-commit."),
    option("--subtask", default="", help="The subtask at hand."),
)
data = option("--data", metavar="FILE", help="Rows to score. Default: the learn cases.")
run = together(
    gens,
    option("--run-id", help="A name for this run."),
    option("--seed", type=int, help="The same seed gives the same search."),
    option("--gate", metavar="rapid|backpressure|trend", help="The draft gate. Default: backpressure."),
    limits,
    price,
    columns,
    option("--prompt", metavar="FILE", help="Instructions, kept word for word."),
    agent,
    tools,
)
