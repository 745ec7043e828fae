"""The optional installs, and what to say when one is missing."""

from importlib.util import find_spec

from autoctx.core.errors import InputError

_STUDENTS = ("llguidance", "safetensors", "tokenizers", "transformers")
MODULES: dict[str, tuple[str, ...]] = {
    "dask": ("prefect_dask",),
    "embeddings": ("huggingface_hub", "onnxruntime", "tokenizers"),
    "kernels": ("torch", "triton"),
    "mlx": ("mlx", "mlx_lm", *_STUDENTS),
    "prime": ("prime_sandboxes",),
    "train": ("torch", "peft", *_STUDENTS),
}


def missing(extra: str) -> list[str]:
    return [module for module in MODULES[extra] if find_spec(module) is None]


def how_to_get(extra: str) -> str:
    return (
        f"Install autoctx again with the extra {extra}: pip install '.[{extra}]' in its folder, "
        f"or pip install 'autoctx[{extra}] @ URL' with the address that it came from."
    )


def require(extra: str) -> None:
    if absent := missing(extra):
        raise InputError(f"This needs {', '.join(absent)}. {how_to_get(extra)}")


def of_backend(backend: str) -> str:
    return "mlx" if backend == "mlx" else "train"


def installed_backend(preferred: str) -> str:
    """A backend that can run a student here."""
    backend = min((preferred, "torch", "mlx"), key=lambda name: bool(missing(of_backend(name))))
    require(of_backend(backend))
    return backend
