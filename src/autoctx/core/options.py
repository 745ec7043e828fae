"""Every option that several commands share, declared once with its type, bounds and help.

The command's flags, the checks of Python's keywords and the keys of a campaign file are all built from these
classes. They are TypedDicts, so that editors see the keywords and `--help` reads them without pydantic.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    Required,
    TypedDict,
    TypeVar,
    cast,
    get_args,
    get_origin,
)

from autoctx.core.errors import refuse_key
from autoctx.core.text import flag
from autoctx_runtime import secrets
from autoctx_runtime.errors import AutoctxError, InputError
from autoctx_runtime.secrets import VARIABLE

if TYPE_CHECKING:
    from pydantic import BaseModel

    from autoctx.core.model import Spend

DraftGate = Literal["rapid", "backpressure", "trend"]
Family = Literal["matmul", "fused", "attention"]
Device = Literal["cuda", "cpu"]
Dtype = Literal["float32", "float16", "bfloat16"]
Backend = Literal["torch", "cuda", "mlx"]
Examples = Literal["auto", "none", "fixed", "retrieved"]
Program = str | Callable[..., object]
COMMANDS = ("agent", "scorer", "verify_cmd", "check", "command")


class Option:
    """What an option's type does not say. Without `help` it has no flag. `bounds` are pydantic's."""

    def __init__(
        self,
        help: str = "",
        metavar: str = "",
        *,
        default: object = None,
        also: Sequence[str] = (),
        **bounds: Any,
    ) -> None:
        self.help, self.metavar, self.default, self.also, self.bounds = help, metavar, default, also, bounds

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic import Field

        return handler.generate_schema(Annotated[source, Field(**self.bounds)])


COUNT: dict[str, Any] = {"ge": 1, "le": 10**9}
AMOUNT: dict[str, Any] = {"gt": 0, "le": 10**6, "allow_inf_nan": False}
DOLLARS: dict[str, Any] = {"ge": 0, "allow_inf_nan": False}

# These have names of their own, since flows and MCP tools take them as parameters.
MaxRollouts = Annotated[int | None, Option("The most attempts on cases, the trial's included.", **COUNT)]
MaxCalls = Annotated[int | None, Option("The most calls to models, your agent and your scorer.", **COUNT)]
MaxUsd = Annotated[float | None, Option("The most dollars.", **DOLLARS)]
MaxMinutes = Annotated[float | None, Option("The most running time, summed over resumes.", **AMOUNT)]
Concurrency = Annotated[int | None, Option("The most calls in flight at once. Default: 4.", ge=1, le=1024)]
Gens = Annotated[
    int | None,
    Option("Generations. Default: to a cap or a plateau.", also=("--iterations", "-g"), ge=0, le=10**9),
]


class Budget(TypedDict, total=False):
    max_rollouts: MaxRollouts
    max_calls: MaxCalls
    max_usd: MaxUsd


class Limits(Budget, total=False):
    max_minutes: MaxMinutes
    concurrency: Concurrency
    price: Annotated[Sequence[str], Option("Dollars per million tokens.", "MODEL=IN/OUT")]


class Generations(TypedDict, total=False):
    gens: Gens


class Seeded(TypedDict, total=False):
    seed: Annotated[int | None, Option("The same seed gives the same search.")]


class SearchOptions(Limits, Generations, Seeded, total=False):
    run_id: Annotated[str | None, Option("A name for this run.")]


class Named(TypedDict, total=False):
    name: Annotated[str | None, Option("The scenario's name. Default: from the file's.")]


class Versioned(TypedDict, total=False):
    agent_version: Annotated[
        str | None, Option("Your word that the agent is the same, so that its earlier answers are reused.")
    ]


class OwnAgent(Versioned, total=False):
    agent: Annotated[
        Program | None,
        Option("A command, module:function or URL; with --repo, a coding agent. Default: the competitor."),
    ]
    timeout: Annotated[
        float | None,
        Option("Seconds for one answer or score. Default: 120, 600 for a model, 900 with --repo.", **AMOUNT),
    ]
    usd_per_rollout: Annotated[
        float | None,
        Option("The most that a call of your agent costs, where the gateway cannot see it.", **DOLLARS),
    ]
    gateway: Annotated[
        bool | None,
        Option("See your agent's model calls, and put the prompts under test in them. Default: on."),
    ]


class Verified(TypedDict, total=False):
    verify_cmd: Annotated[
        str | None,
        Option("Gets the output on stdin and as {file}. Unless it exits 0, the score is 0.", "COMMAND"),
    ]


class RowOptions(TypedDict, total=False):
    """How a data file is read and scored."""

    input: Annotated[Sequence[str], Option("What the agent reads.", "COL")]
    expected: Annotated[str | None, Option("The right answer.", "COL")]
    group: Annotated[str | None, Option("Rows that belong together, such as one customer's.", "COL")]
    must_pass: Annotated[str | None, Option("Marks rows that a promoted bundle has to pass.", "COL")]
    prompt: Annotated[str | Path | None, Option("Instructions, kept word for word.", "FILE")]
    scorer: Annotated[
        Program | None,
        Option(
            "exact, strict, contains, number, json, f1, judge, module:function or a command. "
            "Default: chosen from the expected answers."
        ),
    ]
    rubric: Annotated[
        str | None, Option("What the judge looks for: a text, or a file, or a task spec.", "TEXT|FILE")
    ]
    repo: Annotated[
        str | Path | None,
        Option("Each row is a task for a coding agent, in a scratch copy of this.", "FOLDER"),
    ]
    check: Annotated[
        str | None, Option("With --repo: exits 0 if the task is done. May hold {expected}.", "COMMAND")
    ]
    protect: Annotated[
        Sequence[str],
        Option("With --repo: files whose changes do not count, besides tests; !PATTERN exempts.", "PATTERN"),
    ]
    skill: Annotated[
        str | None, Option("With --repo: the bundle becomes this skill, and not AGENTS.md.", "NAME")
    ]


class GivenAgain(TypedDict, total=False):
    """The options that may be Python objects. These cannot be stored, so each call passes them again."""

    agent: Annotated[Callable[..., object] | None, Option()]
    scorer: Annotated[Callable[..., object] | None, Option()]


class MissionOptions(SearchOptions, OwnAgent, total=False):
    pass


class SolveOptions(MissionOptions, total=False):
    gate: Annotated[DraftGate, Option("The draft gate.", default="backpressure")]
    tools: Annotated[bool | None, Option("Let the architect write tools. Default: in environments.")]
    examples: Annotated[
        Examples | None,
        Option("Which rows a bundle may quote. Default: auto, only those that add to what text achieves."),
    ]


class Rewritten(TypedDict, total=False):
    rewrite: Annotated[
        Sequence[str | Path],
        Option("A prompt, tool description or skill that the loop may rewrite.", "[NAME=]FILE"),
    ]


class RunOptions(SolveOptions, Named, RowOptions, Rewritten, Verified, total=False):
    try_model: Annotated[
        Sequence[str],
        Option("A model that takes the present one's place if it is cheaper and no worse.", "MODEL"),
    ]
    shorten: Annotated[bool | None, Option("Look for shorter prompts that are no worse.")]


class ResumeOptions(Limits, Generations, GivenAgain, total=False):
    pass


class EvalOptions(Limits, Versioned, GivenAgain, total=False):
    pass


class CompareOptions(Limits, OwnAgent, Named, RowOptions, Rewritten, Verified, total=False):
    pass


class DesignOptions(Limits, Seeded, total=False):
    pass


class BenchOptions(TypedDict, total=False):
    device: Annotated[Device, Option("cuda times Triton, and cpu times PyTorch.", default="cuda")]
    dtype: Annotated[Sequence[Dtype], Option("Default: all.")]
    timeout: Annotated[
        float, Option("Seconds for one answer of a kernel, with compiling.", default=120, **AMOUNT)
    ]


class KernelStudyOptions(BenchOptions, SearchOptions, Named, total=False):
    start: Annotated[str | Path | None, Option("A kernel of your own to start from.", "FILE")]
    floor: Annotated[
        float, Option("The least speed on any shape, against the served kernel.", default=0.8, gt=0, le=1)
    ]
    transfer: Annotated[bool, Option("Try a winner on other shapes and another family.", default=True)]


class KernelFlags(KernelStudyOptions, total=False):
    family: Required[Annotated[Family, Option("The kind of kernel.")]]


class EvolveOptions(SearchOptions, Named, total=False):
    command: Required[
        Annotated[
            str, Option("Runs one experiment. {seed} in it becomes the seed.", also=("-c",), min_length=1)
        ]
    ]
    metric: Required[
        Annotated[
            str,
            Option(
                "The command prints `NAME: NUMBER` once.", "NAME", also=("-m",), pattern=r"^\w[\w ./@-]*$"
            ),
        ]
    ]
    minimize: Required[Annotated[bool, Option()]]
    goal: Annotated[str, Option("What else the model should know.", default="")]
    timeout: Annotated[float, Option("Seconds for one experiment.", default=300, **AMOUNT)]
    seeds: Annotated[int, Option("The seeds that each edit is tried on.", default=3, ge=2, le=100)]
    clip: Annotated[
        float, Option("The most that one seed counts in the trial.", "PERCENT", default=5, gt=0, le=1000)
    ]
    sandbox: Annotated[bool, Option("Without it, experiments have the network and your files.", default=True)]


class TrainOptions(Limits, GivenAgain, total=False):
    data: Annotated[
        str | Path | None, Option("Training records. Default: those of the scenario's runs.", "FILE")
    ]
    backend: Annotated[Backend, Option("torch uses the CPU or Apple's GPU.", default="torch")]
    base_model: Annotated[
        str | None, Option("A pretrained model for LoRA. Default: from scratch.", "NAME|FOLDER", min_length=1)
    ]
    time_budget: Annotated[
        float, Option("For all training and experiments.", "SECONDS", default=300, ge=1, le=10**7)
    ]
    recipe: Annotated[str | Path | None, Option("The recipe to start from, as TOML.", "FILE")]
    gens: Annotated[
        int | None,
        Option("The most experiments on the recipe. Default: as many as fit.", also=("-g",), ge=0, le=10**9),
    ]
    route: Annotated[bool, Option("Without it, the student is only trained.", default=True)]
    seed: Annotated[
        int,
        Option("Seeds the weights, the order of the examples and the search.", default=0, ge=0, le=2**63 - 1),
    ]


FOR_ROWS = (*RowOptions.__annotations__, "rewrite", "try_model", "shorten")
FOR_AGENTS = (*OwnAgent.__annotations__, "verify_cmd", "tools", "examples")
Options = TypeVar("Options", bound=Mapping[str, object])


def declared(options: type) -> dict[str, tuple[Any, Option, bool]]:
    """Return the type and the `Option` of each option of a class above, and whether it is required."""
    found = {}
    for name, hint in options.__annotations__.items():
        required = not hasattr(hint, "__metadata__")  # it is wrapped in Required
        kind, option = get_args(get_args(hint)[0] if required else hint)
        found[name] = kind, option, required
    return found


@cache
def _validator(options: type) -> "type[BaseModel]":
    from pydantic import AliasChoices, ConfigDict, Field, create_model

    fields: dict[str, Any] = {}
    for name, (kind, option, required) in declared(options).items():
        default = ... if required else [] if get_origin(kind) is Sequence else option.default
        names = AliasChoices(name, *(other[2:] for other in option.also if other.startswith("--")))
        fields[name] = Annotated[kind, option], Field(default, validation_alias=names, validate_default=True)
    return create_model(options.__name__, __config__=ConfigDict(extra="forbid"), **fields)


def validated(options: type[Options], values: Mapping[str, object]) -> Options:
    """Return `values` in their declared types, with the defaults filled in. Raise a ValidationError."""
    given = {name: value for name, value in values.items() if value is not None}
    for name, (kind, *_) in declared(options).items():
        if get_origin(kind) is Sequence and isinstance(value := given.get(name), str | Path | tuple | set):
            given[name] = [value] if isinstance(value, str | Path) else list(value)
        elif name == "rewrite" and isinstance(value := given.get(name), Mapping):
            given[name] = [f"{key}={path}" for key, path in value.items()]
        elif kind in (bool, bool | None) and isinstance(given.get(f"no_{name}"), bool):  # as in the flag
            given[name] = not given.pop(f"no_{name}")
    found = dict(_validator(cast(type, options))(**given))
    for name, value in found.items():
        if isinstance(value, str):
            if name == "agent":
                refuse_key(value, "--agent")
                refuse_credentials(value)
            refuse_key(value, flag(name), command=name in COMMANDS)
    return cast(Options, found)


def checked(options: type[Options], values: Mapping[str, object]) -> Options:
    """Do what `validated` does, and name the flag in a refusal."""
    from pydantic import ValidationError

    try:
        return validated(options, values)
    except ValidationError as error:
        first = error.errors()[0]
        given = flag(str(first["loc"][0]))
        if first["type"] == "missing":
            raise InputError(f"{given} is required.") from error
        if first["type"] == "extra_forbidden":
            raise InputError(f"There is no option {given}.") from error
        raise InputError(f"{given} cannot be {first['input']!r}: {first['msg'].lower()}.") from error


def for_the_run(values: Mapping[str, object]) -> dict[str, object]:
    """Return those of a study's options that its run takes."""
    return {name: values[name] for name in (*SearchOptions.__annotations__, "name") if name in values}


LITERAL_KEY = rf"[?&][\w-]*(key|token|secret|password)=(?!{VARIABLE})[^&]{{{secrets.SHORTEST}}}"


def refuse_credentials(agent: str) -> None:
    if re.match(rf"https?://([^/?#]*@|.*{LITERAL_KEY})", agent, re.IGNORECASE):
        raise InputError(
            "The agent's address holds a key or a password, and would be stored. Put the key in a variable, "
            "and name that in the query: --agent 'https://host/answer?key=${AGENT_KEY}'."
        )


def caps_left(limits: Mapping[str, Any], spent: "Spend | None", minutes: float, rest: str) -> dict[str, Any]:
    """Return the caps that are left for the second part of some work."""
    used: dict[str, float] = {"max_minutes": minutes}
    if spent:
        used |= {"max_rollouts": spent.rollouts, "max_calls": spent.calls, "max_usd": spent.known_usd}
    left = {cap: limits[cap] - amount for cap, amount in used.items() if limits.get(cap)}
    if cap := next((cap for cap, amount in left.items() if amount <= 0), None):
        raise AutoctxError(f"{flag(cap)} left nothing for {rest}. Run it again to go on.")
    return {**limits, **left}
