"""Finds a pretrained model, in a folder or on the hub, and the student that a bundle names.

None of a model's code is run, and no pickle is read. Trials and production get a student in the same way.
"""

import hashlib
import json
import threading
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autoctx.core.student import folder_of
from autoctx.core.text import brief
from autoctx.core.training import Base
from autoctx.core.workspace import installed_backend
from autoctx_runtime.errors import InputError

if TYPE_CHECKING:
    from autoctx.providers.local.student import Student

FILES = ["*.safetensors", "*.json", "*.txt", "*.model", "*.jinja"]


def _folder(root: Path, name: str, revision: str | None) -> tuple[Path, str]:
    if (folder := root / Path(name).expanduser()).is_dir():
        whole = hashlib.sha256()
        for path in sorted(folder.glob("*.safetensors")):
            with path.open("rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").digest())
        return folder, whole.hexdigest()
    from httpx2 import HTTPError
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    try:
        folder = Path(snapshot_download(name, revision=revision, allow_patterns=FILES))
    except (OSError, ValueError, HTTPError) as error:  # the hub wraps only some of its client's errors
        raise InputError(
            f"The model {name!r} is no folder here, and the Hugging Face hub did not give it: "
            f"{brief(str(error), 200)}"
        ) from error
    return folder, folder.name


def find(root: Path, name: str, revision: str | None = None) -> tuple[Path, Base]:
    folder, found = _folder(root, name, revision)
    if not (any(folder.glob("*.safetensors")) and (folder / "config.json").is_file()):
        raise InputError(
            f"The model {name!r} needs a config.json and weights as safetensors. Pickled weights are not "
            "read, since they can run code. Choose another model, or convert it."
        )
    if revision not in (None, found):
        raise InputError(
            f"The weights in {name} are not those that the student was trained on. Restore them."
        )
    return folder, Base(name, found)


def config_of(folder: Path) -> dict[str, Any]:
    return dict(json.loads((folder / "config.json").read_bytes()))


def writes(folder: Path) -> bool:
    return any(
        name.endswith(("ForCausalLM", "LMHeadModel")) for name in config_of(folder).get("architectures", ())
    )


def transformers() -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def tokenizer_of(folder: Path) -> Any:
    return transformers().AutoTokenizer.from_pretrained(folder, trust_remote_code=False)


def chat(tokenizer: Any, messages: list[dict[str, str]]) -> str:
    """Format a chat up to where the reply begins.

    A model without a template gets the turns as plain paragraphs.
    """
    from jinja2 import TemplateError

    if not tokenizer.chat_template:
        return (tokenizer.bos_token or "") + "".join(f"{turn['content']}\n\n" for turn in messages)
    try:
        return str(tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True))
    except TemplateError as error:
        raise InputError(
            f"The model's chat template refuses the prompt ({brief(str(error), 200)}). "
            "Choose a model that takes a system turn."
        ) from error


loading = threading.Lock()
_some_backend = cache(installed_backend)


def student_of(root: Path, model: str) -> "Student":
    _some_backend("torch")  # so that a missing extra is named before its import fails
    with loading:
        from autoctx.providers.local import student

        return student.load_student(root, folder_of(root, model), model, None)
