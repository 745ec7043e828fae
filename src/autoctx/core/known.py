"""The settings that belong to no role, each declared once with its default and its meaning.

`Settings.get` reads one, and `make generate` writes their table in docs/settings.md. The names that route a
role to a model are built from the role's, in `providers/routing.py`.
"""

from typing import Generic, NamedTuple, TypeVar

Value = TypeVar("Value", bool, int, float, str)


class Known(NamedTuple, Generic[Value]):
    name: str
    default: Value
    meaning: str
    """In Markdown, for the manual."""
    least: float = 0
    otherwise: str = ""
    """What holds without it, where that is no fixed value."""


CONTEXT_TOKENS = Known(
    "CONTEXT_TOKENS",
    3000,
    "The most learned text that one input is shown, and the most by which rewritten prompts may grow",
    least=100,
)
CONSTRAINED_OUTPUT = Known(
    "CONSTRAINED_OUTPUT", True, "false sends no schema, and asks the roles for Markdown"
)
PLAIN_INPUTS = Known(
    "PLAIN_INPUTS",
    False,
    "true has a new scenario read [every column as text](files.md#what-is-never-uploaded)",
)
LOAD_BY_QUERY = Known(
    "LOAD_BY_QUERY", True, "false shows every input [the same learned text](playbook.md#loading-by-query)"
)
EMBEDDING_MODEL = Known("EMBEDDING_MODEL", "", "Finds lessons [by their meaning](playbook.md#embeddings) too")
MAX_RETRIES = Known("MAX_RETRIES", 2, "How often a call is tried again, when a provider or a scorer fails")
REQUESTS_PER_MINUTE = Known(
    "REQUESTS_PER_MINUTE", "", "A limit that [all of a workspace's runs share](runs.md#several-runs-at-once)"
)
SEED_BASE = Known("SEED_BASE", 0, "The seed, without `--seed`")

MATCHES_PER_GENERATION = Known(
    "MATCHES_PER_GENERATION",
    0,
    "Cases in a round. Under 4 it counts as unset, and the run says so",
    least=1,
    otherwise="the scenario's; fewer under a small `--max-rollouts`",
)
BACKPRESSURE_MIN_DELTA = Known(
    "BACKPRESSURE_MIN_DELTA", 0.005, "The least gain that [the draft gate](playbook.md#a-generation) keeps"
)
ARCHITECT_EVERY_N_GENS = Known(
    "ARCHITECT_EVERY_N_GENS",
    3,
    "How often it reviews the proposers, and may write [a tool](playbook.md#tools)",
    least=1,
)
NO_WORSE_MARGIN = Known(
    "NO_WORSE_MARGIN", 0.05, "The score that [a cheaper version](verdicts.md#cheaper-and-no-worse) may lose"
)
JUDGE_SAMPLES = Known("JUDGE_SAMPLES", 1, "Grades to average for each output", least=1)
CAMPAIGN_AUDITOR_ENABLED = Known(
    "CAMPAIGN_AUDITOR_ENABLED", False, "true has [a second model](audit.md#the-auditor) audit each winner"
)
DRIFT_SAMPLE = Known(
    "DRIFT_SAMPLE", 0.02, "The share of a student's calls that are [checked for drift](distillation.md#drift)"
)

RUNS_ROOT = Known("RUNS_ROOT", "runs", "The folder of the database and the reports")
KNOWLEDGE_ROOT = Known("KNOWLEDGE_ROOT", "knowledge", "The folder of what has been learned")
GLOBAL_ROOT = Known(
    "GLOBAL_ROOT",
    "",
    "The folder of the entries of global scope",
    otherwise="`$XDG_DATA_HOME/autoctx`, or `~/.local/share/autoctx`",
)
DB_PATH = Known(
    "DB_PATH",
    "",
    "The database. If it names autocontext's SQLite file, that is left alone and a file beside it is used",
    otherwise="`runs/autoctx.duckdb`",
)
EVENT_STREAM_PATH = Known("EVENT_STREAM_PATH", "", "The log of events", otherwise="`runs/events.ndjson`")

SERVE_TOKEN = Known("SERVE_TOKEN", "", "The password of [the web page](web-page.md#who-can-reach-it)")
SERVE_HOSTS = Known("SERVE_HOSTS", "", "The names under which other machines may reach it")
WARM_MINUTES = Known("WARM_MINUTES", 30.0, "How long [Prefect stays loaded](prefect.md) after a run")

EXECUTOR_MODE = Known("EXECUTOR_MODE", "local", "[Where rollouts are played](executors.md)")
DASK_ADDRESS = Known("DASK_ADDRESS", "", "A scheduler of [Dask](executors.md#dask)")
DASK_WORKERS = Known("DASK_WORKERS", 2, "The workers to start here, without a scheduler", least=1)
SSH_HOST = Known("SSH_HOST", "", "What you would give to [ssh](executors.md#ssh), such as `me@gpu-box`")
SSH_COMMAND = Known("SSH_COMMAND", "ssh", "The program, with your flags")
REMOTE_PYTHON = Known(
    "REMOTE_PYTHON", "python3", "The interpreter on [a remote host](executors.md#remote-executors)"
)
REMOTE_DIR = Known("REMOTE_DIR", "", "Your agent's folder there")
REMOTE_PATIENCE_SECONDS = Known("REMOTE_PATIENCE_SECONDS", 120.0, "How long it may be silent")
