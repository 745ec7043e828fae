"""The kernel commands, and evolve."""

from typing import Any

from click import argument, command, echo, group, option

from autoctx.cli import flags, reading, running
from autoctx.cli.output import columns, progress, show
from autoctx.core.errors import InputError

target = flags.together(
    option("--family", required=True, metavar="matmul|fused|attention"),
    option("--device", metavar="cuda|cpu", help="cuda (default) times Triton, and cpu times PyTorch."),
    option("--dtype", multiple=True, help="float32, float16 or bfloat16. Repeatable. Default: all."),
    option("--timeout", type=float, help="Seconds for one answer of a kernel, with compiling. Default: 120."),
)
studying = flags.together(
    flags.gens,
    option("--run-id", help="A name for this run."),
    option("--name", help="The study's name. A later run of that name goes on from its drafts."),
    option("--seed", type=int, help="Seeds the search."),
    flags.limits,
    flags.price,
    flags.as_json,
)


@group(no_args_is_help=False, commands=[reading.status, running.stop, running.resume])
def kernel() -> None:
    """Evolve Triton and PyTorch kernels, or check and time your own."""


@kernel.command()
@target
@option("--start", metavar="FILE", help="A kernel of your own to start from.")
@option("--floor", type=float, help="The least speed on any shape, against the served kernel. Default: 0.8.")
@option("--transfer/--no-transfer", default=None, help="Try a winner on other shapes and another family.")
@studying
def run(as_json: bool, **options: Any) -> None:
    """Look for a faster kernel, and serve it if a trial on fresh shapes confirms it."""
    from autoctx.api import kernels

    with progress() as listener:
        result = kernels.kernel_study(on_event=listener, **options)
    running.finish(result, as_json)


@kernel.command()
@argument("file")
@target
@option("--shape", multiple=True, help='Such as "m=64 n=64 k=64 float16". Repeatable. Default: nine drawn.')
@flags.as_json
def bench(as_json: bool, **options: Any) -> None:
    """Check FILE's kernel(*tensors) against a float64 reference, and time it against the baseline.

    A wrong kernel is a result, so the exit status is 0.
    """
    from autoctx.api import kernels

    found = kernels.kernel_bench(**options)
    rows = [(c.shape, "ok" if c.correct else "WRONG", c.describe().partition("\n")[0]) for c in found.cases]
    speed = f", at {found.speedup:.3g}x the baseline's speed as a geometric mean" if found.speedup else ""
    verdict = f"Correct{speed or ', and not timed: Triton has no speed on a CPU'}."
    lines = [f"On {found.hardware}{'' if found.sandboxed else ', without a sandbox'}:", *columns(rows)]
    show(as_json, found, [*lines, verdict if found.correct else f"Not correct. {found.reason.rstrip('.')}."])


@kernel.command()
@flags.run_id
@flags.limits
@flags.as_json
def transfer(as_json: bool, **options: Any) -> None:
    """Hold a winner's missing transfer trials: on other hardware, the cross-hardware one."""
    from autoctx.api import kernels

    with progress() as listener:
        result = kernels.kernel_transfer(on_event=listener, **options)
    show(
        as_json,
        result,
        [*(result.study.lines() if result.study else []), f"Cost: {result.spend.describe()}."],
    )


@kernel.command()
@flags.as_json
def worker(as_json: bool) -> None:
    """Print the worker: one file, to copy to a host that has only torch and triton."""
    from autoctx.scenarios.kernels.measuring import WORKER

    show(True, {"source": WORKER}, []) if as_json else echo(WORKER, nl=False)


@command()
@argument("file")
@option("--command", "-c", required=True, help="Runs one experiment. {seed} in it becomes the seed.")
@option("--metric", "-m", required=True, metavar="NAME", help="The command prints `NAME: NUMBER` once.")
@option("--minimize", is_flag=True, help="Lower is better.")
@option("--maximize", is_flag=True, help="Higher is better.")
@option("--goal", help="What else the model should know.")
@option("--timeout", type=float, help="Seconds for one experiment. Default: 300.")
@option("--seeds", type=int, help="The seeds that each edit is tried on. Default: 3.")
@option(
    "--clip", type=float, metavar="PERCENT", help="The most that one seed counts in the trial. Default: 5."
)
@option(
    "--sandbox/--no-sandbox", default=None, help="Without it, experiments have the network and your files."
)
@studying
def evolve(minimize: bool, maximize: bool, as_json: bool, **options: Any) -> None:
    """Improve the region of FILE between EVOLVE-START and EVOLVE-END, and confirm the gain on fresh seeds.

    Experiments run in a copy of this folder. FILE and your git branch are left as they are.
    """
    if minimize == maximize:
        raise InputError("Say which way is better, with either --minimize or --maximize.")
    from autoctx.api import evolving

    with progress() as listener:
        result = evolving.evolve(minimize=minimize, on_event=listener, **options)
    running.finish(result, as_json)
