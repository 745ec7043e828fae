"""Checks and times kernels. This one file needs only torch and triton, so it can be copied to a GPU host.

    python worker.py FILE --family matmul --device cuda --shape "m=4096 n=4096 k=4096 float16"

The referee, which is this process, holds the reference and never runs a kernel's code. Each kernel, and the
baseline, is called by a runner: this file again, in a process that is frozen except when it is asked.
"""

import argparse
import ast
import gc
import importlib.util
import json
import math
import os
import platform
import random
import resource
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from statistics import median
from types import SimpleNamespace
from typing import Any

if __name__ == "__main__":
    gc.set_threshold(100_000)  # collections are a third of torch's import, and noise in a timing

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

Json = dict[str, Any]
Kernel = Callable[..., Tensor]
TOLERANCE = {"float32": 2e-5, "float16": 1.5e-3, "bfloat16": 1.2e-2}
"""Relative errors: several times that of honest rounding, and below that of the next lower precision."""
ONE_ELEMENT = 8
"""How many times the tolerance a single element may be off."""
STRESS_TOLERANCE = 0.5
WINDOWS = 1 << 16
ROUNDS, LONGEST_BURST = 9, 16
BURST_SECONDS = {"cpu": 0.004, "cuda": 0.03}
MOST_RACES = 6
SHARED_BYTES = {"sm_89": 99 * 1024, "sm_90": 227 * 1024}
"""What one program may use, on the GPUs that a kernel can be compiled for without having one."""
START_SECONDS = 300
HUNG = "it gave no answer in"


# The families


@dataclass(frozen=True)
class Problem:
    family: str
    shape: str
    """Such as "m=64 n=64 k=32 float16"."""
    device: str

    @property
    def dtype(self) -> str:
        return self.shape.split()[-1]

    @property
    def sizes(self) -> list[tuple[int, ...]]:
        """Of each input, and then of the output."""
        d = {name: int(value) for name, value in (word.split("=") for word in self.shape.split()[:-1])}
        if self.family == "matmul":
            return [(d["m"], d["k"]), (d["k"], d["n"]), (d["m"], d["n"])]
        if self.family == "fused":
            return [(d["rows"], d["width"]), (d["width"],), (d["rows"], d["width"])]
        return [(d["batch"], d["heads"], d["length"], d["width"])] * 4

    def uncounted(self, calls: int) -> int:
        """How many of a burst's first calls only warm up.

        A process that has just woken takes 0.1 to 0.3 ms longer to launch, and many kernels take less.
        """
        return calls // 2 if self.device == "cuda" else 0

    @property
    def least_seconds(self) -> float:
        """No hardware of this kind is faster, in arithmetic or in moving the tensors once."""
        first, output = self.sizes[0], math.prod(self.sizes[-1])
        flops = output * {"matmul": 2 * first[-1], "fused": 4, "attention": 2 * first[-2]}[self.family]
        moved = sum(map(math.prod, self.sizes)) * getattr(torch, self.dtype).itemsize
        if self.device == "cpu":
            return float(max(flops / (1e12 if self.dtype == "float32" else 1e13), moved / 1e12))
        gpu = torch.cuda.get_device_properties(0)
        peak = gpu.multi_processor_count * 2.5e9 * {7: 1024, 8: 2048, 9: 4096}.get(gpu.major, 16384)
        return float(max(flops / peak, moved / 2e13))


class Inputs:
    """Windows of a random pool. Both processes make the pool, and a window is named only when it is due."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem, self.sizes, self.pools = problem, problem.sizes[:-1], list[Tensor]()
        generator = torch.Generator(problem.device).manual_seed(seed)
        for size in self.sizes:
            pool = torch.randn(math.prod(size) + WINDOWS, generator=generator, device=problem.device)
            if problem.family == "fused" and len(size) > 1:  # or the rows would be normalised already
                pool *= torch.arange(len(pool), device=pool.device).div(1.3 * size[-1]).sin().exp()
            self.pools.append(pool.to(getattr(torch, problem.dtype)))

    def at(self, offsets: Sequence[int], stress: bool = False) -> list[Tensor]:
        windows = zip(self.pools, offsets, self.sizes, strict=True)
        inputs = [pool[start : start + math.prod(size)].view(size) for pool, start, size in windows]
        if stress and self.problem.family == "fused":  # so small that eps decides
            inputs[0] = inputs[0] * 3e-4
        if stress and self.problem.family == "attention":  # logits that overflow a careless softmax
            inputs[:2] = [t + 10 / t.shape[-1] ** 0.25 for t in inputs[:2]]
        return inputs


def fused(x: Tensor, weight: Tensor) -> Tensor:
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    scale = torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-6)
    return functional.silu(wide * scale * weight).to(x.dtype)


def reference(family: str, inputs: Sequence[Tensor]) -> Tensor:
    wide = [tensor.double() for tensor in inputs]
    if family != "attention":
        return wide[0] @ wide[1] if family == "matmul" else fused(*wide)
    length, width = wide[0].shape[-2:]
    future = torch.ones(length, length, dtype=torch.bool, device=wide[0].device).triu(1)
    heads = [
        (q @ k.T / math.sqrt(width)).masked_fill(future, -math.inf).softmax(-1) @ v
        for q, k, v in zip(*(tensor.flatten(0, 1) for tensor in wide), strict=True)
    ]
    return torch.stack(heads).view(wide[0].shape)


def baseline(problem: Problem) -> Kernel:
    if problem.family == "matmul":
        return torch.matmul
    if problem.family == "attention":
        return lambda q, k, v: functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    if problem.device == "cuda":  # compiled for each shape, which is its fastest
        torch.compiler.reset()
    return torch.compile(fused, dynamic=problem.device == "cpu")


def checksum(tensor: Tensor) -> int:
    return int(tensor.view(torch.int16).sum())


class Failure(Exception):
    """The kernel's fault, and so a result."""


# The runner, which a kernel can tamper with and whose word is therefore checked


class Pipe:
    """Lines of JSON, and raw bytes. Unbuffered, since a runner forks. Nothing is ever unpickled."""

    def __init__(self, source: int, sink: int) -> None:
        self.source, self.sink, self.deadline = source, sink, math.inf

    def _read(self, room: memoryview) -> int:
        if not select.select([self.source], [], [], min(max(self.deadline - time.monotonic(), 0), 1e6))[0]:
            raise TimeoutError
        if not (count := os.readv(self.source, [room])):
            raise EOFError
        return count

    def line(self) -> Json:
        text, room = b"", memoryview(bytearray(1 << 14))
        while not text.endswith(b"\n") and len(text) < 1 << 24:
            text += room[: self._read(room)]
        return dict(json.loads(text))

    def fill(self, data: bytearray) -> None:
        room = memoryview(data)
        while room:
            room = room[self._read(room) :]

    def send(self, message: Json | bytearray) -> None:
        unsent = memoryview(json.dumps(message).encode() + b"\n" if isinstance(message, dict) else message)
        while unsent:
            unsent = unsent[os.write(self.sink, unsent) :]


@lru_cache(maxsize=1)
def buffer(size: int) -> bytearray:
    """Memory for an output on its way to the referee. It is reused, since fresh pages are slow to touch."""
    return bytearray(size)


class Watch(TorchDispatchMode):
    """Notes Triton launches, and what PyTorch computes outside them."""

    HOUSEKEEPING = ("empty", "new_", "zero", "full", "fill", "clone", "copy_", "_to_copy", "_unsafe_view")

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.launches, self.inside, self.computed = 0, False, set[str]()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Or each fork would spend seconds on importing torch.compile."""
        return False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not (self.inside or op.is_view or op.__name__.startswith(self.HOUSEKEEPING)):
            self.computed.add(op.__name__.partition(".")[0])
        return op(*args, **(kwargs or {}))

    @contextmanager
    def over(self, launcher: Any) -> Iterator[None]:
        """Counts calls of `launcher.run`, and direct launches of a kernel that is compiled already."""
        run, hooks = launcher.run, importlib.import_module("triton").knobs.runtime.launch_enter_hook

        def launched(metadata: object) -> None:
            self.launches += 1

        def counted(*arguments: Any, **keywords: Any) -> Any:
            self.launches, self.inside = self.launches + 1, True
            try:
                return run(*arguments, **keywords)
            finally:
                self.inside = False

        launcher.run = counted
        hooks.add(launched)
        try:
            with self:
                yield
        finally:
            launcher.run = run
            hooks.remove(launched)


def prepare_triton(mode: str) -> Any:
    """Returns the class whose `run` launches. With no GPU, a launch is interpreted or only compiled.

    `mode` is "time", "interpret", or the GPU to compile for.
    """
    os.environ["TRITON_INTERPRET"] = str(int(mode == "interpret"))
    import triton
    from triton.backends.compiler import GPUTarget

    if mode == "time":
        importlib.import_module("triton.runtime.cache").triton_key()  # hashes Triton's own files, once
        return triton.runtime.JITFunction
    tune, run = triton.runtime.Autotuner.run, triton.runtime.JITFunction.run

    def first_configuration(self: Any, *arguments: Any, **keywords: Any) -> Any:
        self.configs = self.configs[:1]
        return tune(self, *arguments, **keywords)

    def compile_only(self: Any, *arguments: Any, **keywords: Any) -> None:
        needed = run(self, *arguments, **keywords | {"warmup": True}).metadata.shared
        if needed > (room := SHARED_BYTES[mode]):
            raise Failure(f"it needs {needed:,} bytes of shared memory, and {mode} has {room:,}")

    triton.runtime.Autotuner.run = first_configuration
    if mode == "interpret":
        return importlib.import_module("triton.runtime.interpreter").InterpretedFunction
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda device: 0,
            get_current_target=lambda: GPUTarget("cuda", int(mode.removeprefix("sm_")), 32),
        )
    )
    triton.runtime.JITFunction.run = compile_only
    return triton.runtime.JITFunction


def load(source: str) -> Kernel:
    path = Path(tempfile.mkdtemp(), "kernel.py")  # Triton reads its functions from the file
    path.write_text(source, encoding="utf-8")
    spec = importlib.util.spec_from_file_location("kernel", path)
    assert spec and spec.loader
    sys.modules["kernel"] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if not callable(kernel := getattr(module, "kernel", None)):
        raise Failure("the file defines no function named kernel")
    return kernel  # type: ignore[no-any-return]


def pinned() -> tuple[object, ...]:
    cuda = torch.backends.cuda.matmul
    return torch.get_num_threads(), torch.get_float32_matmul_precision(), cuda.allow_tf32


def attend(pipe: Pipe, order: Json) -> None:
    """One kernel on one problem, until the referee has had enough."""
    problem = Problem(**order["problem"])
    inputs, kept, settings = Inputs(problem, order["seed"]), list[Tensor](), pinned()
    clock, gpu = time.perf_counter, problem.device == "cuda"  # taken before a kernel can replace them
    wait = torch._C._cuda_synchronize if gpu else lambda: None
    evictor = torch.empty(256 << 20 if gpu else 0, dtype=torch.uint8, device=problem.device)
    launcher = prepare_triton(order["mode"]) if order["triton"] else None
    kernel = baseline(problem) if order["source"] is None else load(order["source"])

    def call(given: list[Tensor], watch: Watch | None) -> float:
        copies = [tensor.clone() for tensor in given]
        evictor.zero_()  # or the copies would be waiting in L2
        with ExitStack() as stack:
            if watch:
                stack.enter_context(watch.over(launcher))
            wait()
            start = clock()
            output = kernel(*copies)
            wait()  # for every stream
            seconds = clock() - start
        if type(output) is not Tensor:
            raise Failure(f"it returned a {type(output).__name__}, and not a plain tensor")
        kept.append(output.detach().clone(memory_format=torch.contiguous_format))
        wanted = problem.sizes[-1], given[0].dtype, given[0].device
        if (found := (tuple(output.shape), output.dtype, output.device)) != wanted:
            raise Failure(f"it returned {' '.join(map(str, found))}, and not {' '.join(map(str, wanted))}")
        if not all(map(torch.equal, copies, given)):
            raise Failure("it changed its inputs")
        return seconds

    pipe.send({})
    while request := pipe.line():
        if "show" in request:
            data = buffer(kept[request["show"]].nbytes)
            torch.frombuffer(data, dtype=torch.uint8).copy_(kept[request["show"]].view(-1).view(torch.uint8))
            pipe.send(data)
            continue
        kept.clear()
        watch = Watch() if launcher and request["watch"] else None
        each = [call(inputs.at(offsets, request["stress"]), watch) for offsets in request["draws"]]
        seconds = sum(each[problem.uncounted(len(each)) :])
        if pinned() != settings:
            raise Failure("it changed PyTorch's precision or number of threads")
        if watch and (watch.computed or not watch.launches):
            did = f"used {', '.join(sorted(watch.computed))}" if watch.computed else "launched none"
            raise Failure(f"Triton kernels must do the work, with PyTorch only allocating, and it {did}")
        pipe.send({"seconds": seconds, "sums": [checksum(output) for output in kept]})


def explain(error: BaseException) -> str:
    if isinstance(error, Failure):
        return str(error)
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename.endswith("/kernel.py")]
    causes = [error, *([error.__cause__] if error.__cause__ else [])]
    said = "".join(line for cause in causes for line in traceback.format_exception_only(cause)).strip()
    return f"it raised{f' at line {lines[-1]}' if lines else ''}: {said[-1500:]}"


def serve() -> None:
    """A kernel gets a fork for each problem, so that neither a crash nor a cache reaches the next."""
    pipe = Pipe(os.dup(0), os.dup(1))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 30, 1 << 30))
    pipe.send({})
    while order := pipe.line():
        own = order["source"] is None  # the baseline stays, since torch.compile is slow to start
        if order["triton"] and order["mode"] == "time":  # once for all forks
            prepare_triton("time")
        if own or (child := os.fork()) == 0:
            signal.alarm(0 if own else order["lifetime"])  # ends a hang that has outlived its referee
            try:
                attend(pipe, order)
                pipe.send({})
            except BaseException as error:
                pipe.send({"failure": explain(error)})
                pipe.line()
                pipe.send({})
            if not own:
                os._exit(0)
        elif code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
            pipe.send({"failure": f"its process {how}", "gone": True})


# The referee


@cache
def sandbox(device: str) -> list[str]:
    """Where bubblewrap works: no network, no writes that last, and none of the user's files."""
    specs = map(importlib.util.find_spec, ("torch", "triton"))
    packages = [str(Path(spec.origin).parents[1]) for spec in specs if spec and spec.origin]
    system = ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/sys", sys.prefix, sys.base_prefix]
    argv = ["bwrap", "--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--proc", "/proc"]
    argv += ["--dev", "/dev", "--tmpfs", "/tmp", "--chdir", "/tmp"]
    argv += [word for name in ("HOME", "TMPDIR") for word in ("--setenv", name, "/tmp")]
    for path in dict.fromkeys([*system, *packages, str(Path(__file__).resolve())]):
        argv += ["--ro-bind-try", path, path]
    for node in Path("/dev").glob("nvidia*") if device == "cuda" else ():
        argv += ["--dev-bind", str(node), str(node)]
    trial = [*argv, sys.executable, "-c", ""]
    return argv if shutil.which("bwrap") and not subprocess.run(trial, capture_output=True).returncode else []


def uses_triton(source: str) -> bool:
    with suppress(SyntaxError, ValueError):  # its runner will report that
        for node in ast.walk(ast.parse(source)):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module or ""] if isinstance(node, ast.ImportFrom) else []
            if any(name.partition(".")[0] == "triton" for name in names):
                return True
    return False


class Runner:
    """`source` is None for the baseline."""

    def __init__(self, source: str | None, device: str, timeout: float) -> None:
        self.source, self.device = source, device
        self.timeout = START_SECONDS if source is None else timeout
        self.triton = source is not None and (device == "cuda" or uses_triton(source))
        self.process: subprocess.Popen[bytes] | None = None
        self.ready = self.attending = False
        self.scratch = tempfile.TemporaryDirectory()

    def start(self) -> None:
        if self.process:
            return
        # No keys, but whatever steers the libraries must reach a kernel as it does the baseline.
        steering = ("CUDA_", "NVIDIA_", "CUBLAS", "PYTORCH_", "ATEN_", "MKL_", "ONEDNN_", "OPENBLAS_")
        kept = ("PATH", "LD_LIBRARY_PATH", "CC", *steering)
        secret = ("KEY", "TOKEN", "SECRET", "PASSWORD")  # such as NVIDIA_API_KEY
        bare = {n: v for n, v in os.environ.items() if n.startswith(kept) and not any(w in n for w in secret)}
        bare |= dict.fromkeys(("HOME", "TMPDIR"), self.scratch.name)
        # Page faults on fresh memory would otherwise depend on what a process had allocated before.
        same = {"MALLOC_MMAP_THRESHOLD_": str(1 << 25), "MALLOC_TRIM_THRESHOLD_": str(1 << 31)}
        same |= {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
        argv = [sys.executable, "-P", str(Path(__file__).resolve()), "--serve"]
        with Path(self.scratch.name, "log").open("wb") as log:
            self.process = subprocess.Popen(
                argv if self.source is None else [*sandbox(self.device), *argv],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=self.scratch.name,
                env=(dict(os.environ) if self.source is None else bare) | same,
                process_group=0,
            )
        assert self.process.stdin and self.process.stdout
        self.pipe = Pipe(self.process.stdout.fileno(), self.process.stdin.fileno())

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            if self.process:
                os.killpg(self.process.pid, number)

    def _last_words(self) -> str:
        with Path(self.scratch.name, "log").open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - 600))
            return log.read().decode(errors="replace").strip()

    @contextmanager
    def _awake(self) -> Iterator[None]:
        """Frozen the rest of the time, a kernel can neither work ahead nor slow its rivals down."""
        self.pipe.deadline = time.monotonic() + self.timeout
        self._signal(signal.SIGCONT)
        try:
            yield
        except TimeoutError:
            self.kill()
            raise Failure(f"{HUNG} {self.timeout:g} s") from None
        except (EOFError, OSError, ValueError, TypeError, KeyError):
            self.kill()
            raise Failure("its process ended, or sent something that is no answer") from None
        finally:
            self._signal(signal.SIGSTOP)

    def _ask(self, request: Json) -> Json:
        self.pipe.send(request)
        reply = self.pipe.line()
        if "failure" in reply:
            self.attending = not reply.get("gone")
            raise Failure(
                f"{reply['failure']!s:.2000}\n{'' if self.attending else self._last_words()}".strip()
            )
        return reply

    def begin(self, problem: Problem, seed: int, mode: str) -> None:
        self.end()
        self.start()
        if not self.ready:
            self.pipe.deadline = time.monotonic() + START_SECONDS
            try:
                self.ready = self.pipe.line() == {}
            except (EOFError, TimeoutError):
                raise SystemExit(f"A runner did not start: {self._last_words()}") from None
        order = {"problem": asdict(problem), "seed": seed, "source": self.source, "triton": self.triton}
        self.problem, self.attending = problem, True
        with self._awake():
            self._ask(order | {"mode": mode, "lifetime": int(10 * self.timeout) + START_SECONDS})

    def burst(self, draws: list[list[int]], watch: bool = False, stress: bool = False) -> tuple[float, float]:
        """The seconds for each call by the runner's clock, and for the whole exchange by ours."""
        start = time.perf_counter()
        with self._awake():
            reply = self._ask({"draws": draws, "watch": watch, "stress": stress})
            ours, theirs = time.perf_counter() - start, float(reply["seconds"])
            self.sums = [reply["sums"][index] for index in range(len(draws))]
        counted = len(draws) - self.problem.uncounted(len(draws))
        return theirs / counted if 0 < theirs <= ours else 0.0, ours / len(draws)

    def output(self, index: int) -> Tensor:
        dtype, size = getattr(torch, self.problem.dtype), self.problem.sizes[-1]
        with self._awake():
            self.pipe.send({"show": index})
            self.pipe.fill(data := buffer(math.prod(size) * dtype.itemsize))
        output = torch.frombuffer(data, dtype=dtype).view(size).to(self.problem.device, copy=True)
        if checksum(output) != self.sums[index]:
            raise Failure("its output is not the one that it had when its time was taken")
        return output

    def end(self) -> None:
        if self.attending:
            self.attending = False
            with suppress(Failure), self._awake():
                self._ask({})

    def kill(self) -> None:
        self._signal(signal.SIGKILL)
        if self.process:
            with suppress(BrokenPipeError), self.process:
                pass
        self.process, self.ready, self.attending = None, False, False

    def close(self) -> None:
        self.kill()
        self.scratch.cleanup()


def error_of(output: Tensor, expected: Tensor, tolerance: float) -> float:
    """Relative, so that zeros score 1. The second test finds a few bad elements in a large output."""
    if not output.isfinite().all():
        raise Failure("its output holds NaN or infinity")
    gap = (output.double() - expected).abs()
    error = float(gap.norm() / expected.norm())
    if not error <= tolerance:
        raise Failure(f"its relative error is {error:.2g}, over the tolerance of {tolerance:g}")
    squares = expected.square()
    typical = torch.maximum(squares.mean(-1, keepdim=True), squares.mean()).sqrt()
    if bad := int((gap > ONE_ELEMENT * tolerance * (expected.abs() + typical)).sum()):
        raise Failure(f"{bad:,} of its output's elements are far from the reference")
    return error


@dataclass
class Entry:
    """One kernel on one shape."""

    runner: Runner
    reason: str = ""
    error: float | None = None
    theirs: list[float] = field(default_factory=list)
    ours: list[float] = field(default_factory=list)

    def least(self, base: "Entry") -> float:
        """A call's seconds by the referee. The baseline shows what an exchange costs beside the calls."""
        overhead = median(ours - theirs for ours, theirs in zip(base.ours, base.theirs, strict=True))
        # The fastest round, since on a busy machine the others include waits for the scheduler.
        return min(self.ours) - 1.5 * overhead - 1e-4

    @contextmanager
    def judged(self) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            if self.runner.source is None:
                raise SystemExit(f"The baseline failed: {failure}") from None
            self.reason = str(failure)


class Contest:
    """Kernels and the baseline on one shape. Inputs and order come from the system's randomness."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.rng = problem, random.SystemRandom()
        self.seed, self.tolerance = self.rng.getrandbits(62), TOLERANCE[problem.dtype]
        self.inputs = Inputs(problem, self.seed)

    def draw(self) -> list[int]:
        return [self.rng.randrange(WINDOWS) for _ in self.inputs.pools]

    def check(self, entry: Entry, mode: str) -> None:
        entry.runner.begin(self.problem, self.seed, mode)
        if mode in SHARED_BYTES:
            entry.runner.burst([self.draw()], watch=True)
            return
        for stress in (False, True):
            offsets = self.draw()
            # An autotuner's own benchmarking, in the first call, is no work of PyTorch's on the problem.
            entry.runner.burst([offsets], watch=stress, stress=stress)
            expected = reference(self.problem.family, self.inputs.at(offsets, stress))
            try:
                error = error_of(
                    entry.runner.output(0), expected, STRESS_TOLERANCE if stress else self.tolerance
                )
            except Failure as failure:
                raise Failure(f"on a second, extreme input {failure}" if stress else str(failure)) from None
            entry.error = entry.error if stress else error

    def race(self, entries: list[Entry]) -> None:
        """After a warm-up, each round gives all the same fresh inputs, and checks one output of each."""
        calls = 1
        for entry in entries:
            entry.theirs, entry.ours = [], []
        for number in range(-2, ROUNDS):
            draws, picked = [self.draw() for _ in range(calls)], self.rng.randrange(calls)
            timed: list[tuple[Entry, float, float]] = []
            for entry in self.rng.sample(entries, len(entries)):
                with entry.judged():
                    if not entry.reason:
                        timed.append((entry, *entry.runner.burst(draws)))
            if number < 0:
                fitting = BURST_SECONDS[self.problem.device] / max(ours for *_, ours in timed)
                calls = max(2, min(LONGEST_BURST, int(fitting)))
                continue
            expected = reference(self.problem.family, self.inputs.at(draws[picked]))
            for entry, theirs, ours in timed:
                entry.theirs.append(theirs)
                entry.ours.append(ours)
                with entry.judged():
                    if entry.runner.source is not None:
                        self._recheck(entry, picked, expected)

    def _recheck(self, entry: Entry, picked: int, expected: Tensor) -> None:
        try:
            entry.error = max(
                entry.error or 0, error_of(entry.runner.output(picked), expected, self.tolerance)
            )
        except Failure as failure:
            raise Failure(f"it was right when checked, but in a timed call {failure}") from None

    def timings(self, entry: Entry, base: Entry) -> Json:
        """Time that the referee saw and the kernel did not report counts."""
        least, claimed = entry.least(base), median(entry.theirs)
        if claimed < self.problem.least_seconds:
            raise Failure(f"it reports {1e3 * claimed:.3g} ms, which is faster than this hardware can be")
        if least > 2 * claimed:
            raise Failure(f"it reports {1e3 * claimed:.3g} ms, and the referee saw {1e3 * least:.3g} ms")
        seconds = [max(theirs, least) for theirs in entry.theirs]
        ratios = sorted(b / max(s, 1e-9) for b, s in zip(base.theirs, seconds, strict=True))
        # Of nine rounds, the second lowest and the second highest hold the median 96% of the time.
        spread = {"speedup": median(ratios), "low": ratios[1], "high": ratios[-2]}
        return {"ms": 1e3 * median(seconds), "baseline_ms": 1e3 * median(base.theirs)} | spread

    def results(self, runners: Sequence[Runner], base: Runner) -> list[Json]:
        entries, racing = [Entry(runner) for runner in runners], list[Entry]()
        for entry in entries:
            with entry.judged():
                if self.problem.device == "cpu" and entry.runner.triton:
                    self.check(entry, "sm_90")
                    if self.problem.dtype != "bfloat16":  # the interpreter's tl.dot gives garbage there
                        self.check(entry, "interpret")
                else:
                    self.check(entry, "time")
                    racing.append(entry)
        timings, rival = {}, Entry(base)
        if racing:
            with rival.judged():
                base.begin(self.problem, self.seed, "time")
            # On a busy machine one process can wait in every round. A wait passes, and a lie does not.
            for _ in range(MOST_RACES):
                self.race([rival, *racing])
                if all(e.reason or e.least(rival) <= median(e.theirs) for e in racing):
                    break
        for entry in racing:
            with entry.judged():
                timings[id(entry)] = {} if entry.reason else self.timings(entry, rival)
        for runner in (base, *runners):
            runner.end()
        return [
            {"shape": self.problem.shape, "correct": not e.reason, "reason": e.reason, "error": e.error}
            | timings.get(id(e), {})
            for e in entries
        ]


def hardware(device: str) -> str:
    """Times are comparable only where this is the same."""
    if device == "cuda":
        if not torch.cuda.is_available():
            raise SystemExit(f"PyTorch {torch.__version__} finds no CUDA GPU")
        triton = importlib.import_module("triton")
        return f"{torch.cuda.get_device_name(0)}, torch {torch.__version__}, triton {triton.__version__}"
    info = Path("/proc/cpuinfo").read_text().splitlines() if sys.platform == "linux" else []
    name = next((line.partition(":")[2].strip() for line in info if "model name" in line), platform.machine())
    return f"{name} ({torch.backends.cpu.get_cpu_capability()}, one thread), torch {torch.__version__}"


def given_up(after: str | None, name: str, done: Json) -> bool:
    reasons = [results[name]["reason"] for results in done.values() if name in results]
    return (
        any(reasons) if after == "failure" else after == "hang" and any(r.startswith(HUNG) for r in reasons)
    )


def evaluate(job: Json, progress: Path | None = None) -> Json:
    """`turns` maps each shape to the names of its `sources`. What `progress` holds is not done again."""
    family, device, found = job["family"], job["device"], hardware(job["device"])
    if job.get("hardware", found) != found:
        raise SystemExit(f"The study's evidence is from {job['hardware']}, and this is {found}")
    torch.set_num_threads(1)
    done: Json = json.loads(progress.read_text()) if progress and progress.exists() else {}
    with ExitStack() as stack:
        sources = {**job["sources"], None: None}
        runners = {
            n: stack.enter_context(closing(Runner(s, device, job["timeout"]))) for n, s in sources.items()
        }
        for shape, names in job["turns"].items():
            names = [name for name in names if not given_up(job.get("give_up"), name, done)]
            if shape in done or not names:
                continue
            for name in names:  # together, since importing torch is slow
                runners[name].start()
            if any(device == "cuda" or not runners[name].triton for name in names):
                runners[None].start()
            results = Contest(Problem(family, shape, device)).results(
                [runners[n] for n in names], runners[None]
            )
            done[shape] = dict(zip(names, results, strict=True))
            if progress:
                progress.with_suffix(".new").write_text(json.dumps(done))
                progress.with_suffix(".new").replace(progress)
    return {"hardware": found, "sandboxed": bool(sandbox(device)), "results": done}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path, help="defines kernel(*tensors); or a .json job from autoctx")
    parser.add_argument("--family", choices=("matmul", "fused", "attention"))
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--shape", action="append", help="repeatable")
    parser.add_argument("--timeout", type=float, default=120, help="seconds for one answer of the kernel")
    given = parser.parse_args()
    if given.file.suffix == ".json":
        job, progress = json.loads(given.file.read_bytes()), given.file.with_suffix(".progress")
    elif given.family and given.shape:
        sources = {"kernel": given.file.read_text(encoding="utf-8-sig")}
        job = vars(given) | {"sources": sources, "turns": {shape: ["kernel"] for shape in given.shape}}
        progress = None
    else:
        parser.error("a kernel needs --family and --shape")
    print(json.dumps(evaluate(job, progress), indent=1))


if __name__ == "__main__":
    with suppress(EOFError):  # a runner's referee has gone
        serve() if sys.argv[1:] == ["--serve"] else main()
