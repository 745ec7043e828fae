"""Arguments and flags that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

from click import argument, option

Command = TypeVar("Command", bound=Callable[..., Any])

as_json = option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
run_id = argument("run_id", metavar="RUN")
scenario = argument("scenario")
gens = option(
    "--iterations", "--gens", "-g", "gens", type=int, help="Generations. Default: to a cap or a plateau."
)
generation = option("--generation", type=int, help="A generation's number. Default: the latest.")
price = option(
    "--price", multiple=True, metavar="MODEL=IN/OUT", help="Dollars per million tokens. Repeatable."
)


def bundle(default: str) -> Callable[[Command], Command]:
    help = f"Which bundle; none is the baseline. Default: {default}."
    return option("--bundle", default=default, metavar="served|draft|none|DIGEST", help=help)


def limits(command: Command) -> Command:
    flags = [
        option("--max-rollouts", type=int, help="The most attempts on cases, the trial's included."),
        option("--max-calls", type=int, help="The most calls to models, your agent and your scorer."),
        option("--max-usd", type=float, help="The most dollars."),
        option("--max-minutes", type=float, help="The most running time, summed over resumes."),
        option("--concurrency", type=int, help="The most calls between claim and commit. Default: 4."),
    ]
    for flag in reversed(flags):
        command = flag(command)
    return command
