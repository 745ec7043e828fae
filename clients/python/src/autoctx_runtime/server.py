"""Requests to the JSON API of `autoctx serve http` or `autoctx up`."""

import json
import re
from contextlib import suppress
from email.message import Message
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from autoctx_runtime.errors import AutoctxError, InputError
from autoctx_runtime.version import API, API_HEADER, VERSION, VERSION_HEADER

TOKEN = "AUTOCONTEXT_SERVE_TOKEN"
TIMEOUT = 10.0
FROM_THE_APP = (404, 405, 422)
"""Other failures may come from a proxy or the guard, which name no version."""


class ServerError(AutoctxError):
    """The server was not reached, or it refused."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def is_url(source: object) -> bool:
    return isinstance(source, str) and source.lower().startswith(("http://", "https://"))


class _NoRedirects(HTTPRedirectHandler):
    """A redirected request would lose its token, and a POST its records."""

    def redirect_request(self, *_: object) -> None:
        return None


class Server:
    def __init__(self, url: str, token: str | None) -> None:
        """The link that a server prints will do as `url`, and then gives the token too."""
        parts = urlsplit(url)
        linked = re.search(r"(?:^|&)token=([^&]+)", parts.query)
        self._token = (linked[1] if linked else token or "").strip()
        if not re.fullmatch(r"[!-~]+", self._token):
            raise InputError(f"Give the server's token as token=, or set {TOKEN} to it.")
        if not parts.hostname or parts.username:
            raise InputError("The server's address needs a host, and no user or password.")
        self.url = f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"

    def ask(self, scenario: str, route: str, body: bytes | None = None) -> bytes:
        address = f"{self.url}/api/scenarios/{quote(scenario, safe='')}/{route}"
        request = Request(address, body, {"Content-Type": "application/json", API_HEADER: str(API)})
        request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        try:
            with build_opener(_NoRedirects).open(request, timeout=TIMEOUT) as response:
                self._check(response.status, response.headers)
                return bytes(response.read())
        except HTTPError as error:
            said = error.reason
            with error, suppress(ValueError, KeyError, TypeError, OSError, HTTPException):
                said = json.loads(error.read())["error"]
            if 300 <= error.code < 400:
                raise ServerError(
                    f"{self.url} redirects elsewhere. Give the address that it leads to."
                ) from None
            self._check(error.code, error.headers)
            raise ServerError(f"{self.url} answered {error.code}: {said}", error.code) from None
        except (OSError, HTTPException) as error:
            raise ServerError(f"Cannot reach {self.url}: {getattr(error, 'reason', error)}.") from None

    def _check(self, status: int, headers: Message) -> None:
        """Refuse the reply of another API or program, which must not pass for a receipt of records."""
        spoken = headers.get(API_HEADER)
        if spoken is None and (status < 300 or status in FROM_THE_APP):
            raise ServerError(
                f"{self.url} names no version of autoctx, so it is another program or is older than this "
                f"client ({VERSION}). Check the address, or upgrade the server."
            ) from None
        if spoken not in (None, str(API)):
            raise ServerError(
                f"{self.url} is autoctx {headers.get(VERSION_HEADER)} with API {spoken}, and this client is "
                f"{VERSION} with API {API}. Upgrade the older of the two."
            ) from None
