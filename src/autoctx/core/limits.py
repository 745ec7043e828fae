"""The most that autoctx takes from a file, a model or a user's program. docs/files.md lists these.

Each is well above real use. It turns the wrong file or a runaway program into a quick refusal.
"""

MIB = 1 << 20

DATA_FILE = 256 * MIB
"""A table, on disk and as text. Also playbook.md and a served bundle, which hold its rows."""
WORKBOOK = 128 * MIB
"""Once unpacked. Its XML takes far longer to read than the same rows as CSV."""
ROWS = 2_000_000
CELLS = 20_000_000
"""Empty ones count, since a small sparse file can stand for a huge table."""
CELL = 4_000_000
"""In characters. A record can hold an agent's longest output."""

TEXT_FILE = 4 * MIB
"""A prompt, a rubric, a source file, `.env`."""
YAML = 500_000
"""In characters. The parser is slow, and these files hold settings."""
YAML_VALUES = 50_000
"""Aliases can make a short file stand for billions."""
NESTING = 100
"""Of JSON and YAML. Far from Python's own limit, so that whatever walks a value may recurse."""
PACKAGE = 64 * MIB
"""Also a request to either server, which can carry one."""
ARTIFACT = MIB

RESPONSE = 8 * MIB
"""An endpoint's whole answer, which holds the reply escaped, and the model's reasoning."""
OUTPUT = MIB
"""A model's reply, or what an agent or a scorer answers."""
LOG = 256 * MIB
"""All that a coding agent or a job prints."""
PATCH = 4 * MIB
TOOL_RESULT = 100_000
SOURCE = 100_000
"""In characters, as is a tool's result: both go into prompts."""


def size(limit: int) -> str:
    return f"{limit // MIB} MiB"
