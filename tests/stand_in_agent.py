"""Run in place of a coding agent: it prints what the real one printed, and logs how it was called.

STAND_IN names a folder with plan.json. Each call plays the next situation in `play`, and the last repeats.
`do` is Python to run first; it sees `call`, and may set `answer` to replace the recorded one.
"""

import json
import os
import sys
from pathlib import Path

folder, arguments = Path(os.environ["STAND_IN"]), sys.argv[1:]
plan, log = json.loads((folder / "plan.json").read_text()), folder / "calls.jsonl"


def after(flag):
    return arguments[arguments.index(flag) + 1] if flag in arguments else None


def joined(flag):
    return next((word.removeprefix(f"{flag}=") for word in arguments if word.startswith(f"{flag}=")), None)


stays = after("--mode") == "rpc"
prompt = json.loads(sys.stdin.buffer.readline())["message"] if stays else sys.stdin.buffer.read().decode()
system = after("--system-prompt") or after("--system-prompt-file")
system = system or json.loads(joined("--config=model_instructions_file") or "null")
call = {
    "arguments": arguments,
    "prompt": joined("--oneshot") or prompt,
    "system": Path(system).read_text(encoding="utf-8") if system else "",
    "cwd": str(Path.cwd()),
    "files": sorted(str(path) for path in Path().rglob("*") if path.is_file() and ".git" not in path.parts),
    "environ": dict(os.environ),
}
earlier = log.read_bytes().count(b"\n") if log.exists() and len(plan["play"]) > 1 else 0
with log.open("ab", buffering=0) as file:
    file.write(json.dumps(call).encode() + b"\n")

runs = json.loads(Path(plan["recording"]).read_text())[plan["play"][min(earlier, len(plan["play"]) - 1)]]
run = next((run for run in runs if run["arguments"] == arguments), runs[0])
scope = {"call": call, "run": run, "answer": None, "Path": Path, "os": os, "json": json}
exec(plan["do"], scope)
if scope["answer"] is not None:
    for recorded in (plan["recorded_answer"], plan["recorded_answer"].replace("\u2028", "\\u2028")):
        run["stdout"] = run["stdout"].replace(recorded, json.dumps(scope["answer"])[1:-1])
if "usage_file" in run:
    Path(joined("--usage-file")).write_text(run["usage_file"])
sys.stdout.buffer.write(run["stdout"].encode())
sys.stderr.buffer.write(run["stderr"].encode())
sys.stdout.flush()
if stays:
    sys.stdin.read()
sys.exit(run["status"])
