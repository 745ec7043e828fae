"""Stops reading an endpoint's answer at the limit. Either SDK would take in all of it."""

from collections.abc import Iterator
from typing import Any

from autoctx.core import limits
from autoctx.core.errors import CallError


def bound(response: Any) -> None:
    """A hook for the SDKs' HTTP client. It counts after unpacking, and the answers with an error too."""
    unpacked = response.iter_bytes

    def counted(chunk_size: int | None = None) -> Iterator[bytes]:
        size = 0
        for chunk in unpacked(chunk_size):
            if (size := size + len(chunk)) > limits.RESPONSE:
                response.close()
                raise CallError(f"The endpoint sent more than the limit of {limits.size(limits.RESPONSE)}")
            yield chunk

    response.iter_bytes = counted
