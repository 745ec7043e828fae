"""Which packages a backend needs, and what to say when they are missing."""

from importlib.util import find_spec

from autoctx.core.errors import InputError

SHARED = ("llguidance", "safetensors", "tokenizers", "transformers")
PACKAGES: dict[str, tuple[str, ...]] = {
    "train": ("torch", "peft", *SHARED),
    "mlx": ("mlx", "mlx_lm", *SHARED),
}


def extra_of(backend: str) -> str:
    return "mlx" if backend == "mlx" else "train"


def missing(backend: str) -> list[str]:
    return [package for package in PACKAGES[extra_of(backend)] if find_spec(package) is None]


def require(backend: str) -> None:
    if absent := missing(backend):
        raise InputError(
            f"The backend {backend} needs {', '.join(absent)}. In autoctx's folder, run "
            f"pip install '.[{extra_of(backend)}]'."
        )


def installed(preferred: str) -> str:
    """A backend that can run a student here."""
    backend = min((preferred, "torch", "mlx"), key=lambda name: bool(missing(name)))
    require(backend)
    return backend
