"""Prime Intellect's sandboxes, through their SDK. What is stored before each step is up to the ledger."""

import csv
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import httpx
from prime_sandboxes import APIClient, APIError, CreateSandboxRequest, SandboxClient, SandboxNotRunningError

from autoctx.core.run import Executor, Rental
from autoctx.core.settings import PREFIX, Settings
from autoctx.core.text import brief
from autoctx.executors.hosts import SCRIPT, Host
from autoctx_runtime.errors import AutoctxError, InputError

CALL_SECONDS = 60.0
ENDED = ("ERROR", "TERMINATED", "TIMEOUT")


class Unusable(AutoctxError):
    """The request has a known end, and no result."""


class _SecondCreation(Exception):
    pass


class _Careful(httpx.Client):
    """The SDK sends a creation up to three times, and sets no time limit on any call."""

    may_have_created = False

    def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        request.extensions["timeout"] = httpx.Timeout(CALL_SECONDS).as_dict()
        if not (request.method == "POST" and request.url.path.endswith("/sandbox")):
            return super().send(request, **options)
        if self.may_have_created:
            raise _SecondCreation
        self.may_have_created = True
        try:
            response = super().send(request, **options)
        except (httpx.ConnectError, httpx.ConnectTimeout):
            self.may_have_created = False
            raise
        self.may_have_created = not response.is_client_error or response.status_code in (408, 409)
        return response


def api_key(settings: Settings) -> str:
    if key := settings.variable("PRIME_API_KEY", f"{PREFIX}PRIME_API_KEY"):
        return key.value
    raise InputError("Prime Intellect needs a key. Set PRIME_API_KEY.")


@contextmanager
def _calling() -> Iterator[None]:
    try:
        yield
    except SandboxNotRunningError as error:
        raise Unusable(f"its sandbox has ended ({brief(str(error), 200)})") from error
    except (APIError, RuntimeError, ValueError) as error:
        raise ConnectionError(brief(str(error), 300)) from error


class Prime(Host):
    """One request. `label` names it to Prime, and `sandbox` is set once that is known."""

    name, root, sandbox = "Prime Intellect", "/tmp/autoctx", ""

    def __init__(self, settings: Settings, executor: Executor, label: str) -> None:
        assert executor.rental
        self.rental: Rental = executor.rental
        self.label, self.patience, self._python = label, executor.patience, executor.python
        self._settings, self._uploads = settings, 0
        api = APIClient(api_key(settings))
        api.client.close()
        api.client = self._http = _Careful(headers=api.client.headers, follow_redirects=True)
        if address := settings.variable("PRIME_API_BASE_URL"):  # the SDK does not read .env
            api.base_url = address.value.rstrip("/").removesuffix("/api/v1")
        self._team = team.value if (team := settings.variable("PRIME_TEAM_ID")) else None
        self._sdk = SandboxClient(api)

    def close(self) -> None:
        self._http.close()

    def create(self, offline: bool) -> str | None:
        """Create a sandbox, and return None when it is unknown whether one was made."""
        rental = self.rental
        secrets = {name: found.value for name in rental.secrets if (found := self._settings.variable(name))}
        request = CreateSandboxRequest(
            name=self.label,
            checkpoint_id=None,
            docker_image=rental.image,
            cpu_cores=rental.cpu_cores,
            memory_gb=rental.memory_gb,
            disk_size_gb=rental.disk_gb,
            gpu_type=rental.gpu_type or None,
            gpu_count=rental.gpu_count,
            region=rental.region or None,
            timeout_minutes=rental.minutes,
            network_allowlist=[] if offline else None,
            secrets=None if offline else secrets or None,
            labels=["autoctx", self.label],
            idempotency_key=self.label,
            team_id=self._team,
        )
        try:
            return self._sdk.create(request).id
        except (APIError, _SecondCreation, ValueError) as error:
            if self._http.may_have_created:
                return None
            raise Unusable(f"no sandbox was made ({brief(str(error), 300).rstrip('.')})") from error

    def find(self) -> list[str]:
        """List the sandboxes, ended ones too, the oldest first.

        While a creation may be on its way, none proves nothing.
        """
        found, cursor = [], None
        with _calling():
            while True:
                page = self._sdk.list(team_id=self._team, labels=[self.label], cursor=cursor)
                found += [sandbox for sandbox in page.sandboxes if self.label in sandbox.labels]
                if not (page.has_next and (cursor := page.next_cursor)):
                    return [sandbox.id for sandbox in sorted(found, key=lambda one: one.created_at)]

    def arrival(self, offline: bool, seconds: float) -> list[dict[str, str]] | None:
        """Waits for the sandbox, checks it against the request, and returns its GPUs' readings.

        None when `seconds` ran out first.
        """
        end, rental = time.monotonic() + seconds, self.rental
        with _calling():
            while (sandbox := self._sdk.get(self.sandbox)).status != "RUNNING":
                if sandbox.status in ENDED:
                    raise Unusable(f"its sandbox has ended ({sandbox.error_message or sandbox.status})")
                if time.monotonic() > end:
                    return None
                time.sleep(1)
            pairs = {
                "accelerator": (rental.gpu_type, sandbox.gpu_type or ""),
                "number of accelerators": (rental.gpu_count, sandbox.gpu_count),
                "image": (rental.image.partition("@")[2], sandbox.docker_image.partition("@")[2]),
                "region": (rental.region, rental.region and sandbox.region),
                "lifetime": (rental.minutes, sandbox.timeout_minutes),
            }
            if offline:
                pairs["network allowlist"] = [], self._sdk.get_network(self.sandbox).policy.allowlist
        for what, (asked, given) in pairs.items():
            if asked != given:
                raise Unusable(f"the sandbox's {what} is {given!r}, and {asked!r} was asked for")
        return self._readings() if rental.gpu_count else []

    def _readings(self) -> list[dict[str, str]]:
        fields = ["name", *self.rental.telemetry]
        query = ["nvidia-smi", f"--query-gpu={','.join(fields)}", "--format=csv,noheader"]
        with _calling():
            said = self._sdk.execute_command(self.sandbox, shlex.join(query), timeout=int(CALL_SECONDS))
        rows = csv.reader([] if said.exit_code else said.stdout.strip().splitlines(), skipinitialspace=True)
        gpus = [dict(zip(fields, row, strict=False)) for row in rows]
        if len(gpus) != self.rental.gpu_count or any(self.rental.gpu_name not in g["name"] for g in gpus):
            found = ", ".join(gpu["name"] for gpu in gpus) or "no GPU"
            raise Unusable(
                f"nvidia-smi finds {found}, and not {self.rental.gpu_count} {self.rental.gpu_name}"
            )
        for name in fields:
            if any(gpu.get(name, "[").startswith(("[", "N/A")) for gpu in gpus):
                raise Unusable(f"the sandbox's GPU does not report {name}")
        return gpus

    def exchange(self, order: str, seconds: float) -> str:
        self._uploads += 1  # a command that was cut off may still be reading the last
        path = f"/tmp/autoctx-order-{self._uploads}.json"
        with _calling():
            self._sdk.upload_bytes(
                self.sandbox, path, order.encode(), "order.json", timeout=int(CALL_SECONDS)
            )
            command = f"{self._python} -c {shlex.quote(SCRIPT)} < {path}"
            said = self._sdk.execute_command(self.sandbox, command, timeout=int(seconds))
        return said.stderr + said.stdout

    def delete(self, sandbox: str) -> datetime | None:
        """Delete a sandbox, and return when it ended if it had already."""
        try:
            with _calling():
                ended = self._sdk.get(sandbox).terminated_at
                self._sdk.delete(sandbox)
                return ended
        except ConnectionError as error:
            if not str(error).startswith("HTTP 404"):  # the SDK's errors have no status
                raise
        return None
