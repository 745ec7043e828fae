"""One way to reach any route. Each SDK takes a second or two to import, so only the one in use is."""

from typing import Protocol

from autoctx.core import extras
from autoctx.core.route import Reply, Request, Route
from autoctx.core.settings import Settings
from autoctx.providers.routing import IN_PROCESS, api_key


class Client(Protocol):
    def send(self, request: Request, timeout: float) -> Reply:
        """One request, never retried here. Raises CallError or RouteError."""

    def models(self) -> list[str]:
        """The endpoint's model names; free of charge."""


def connect(settings: Settings, route: Route) -> Client:
    if route.provider in IN_PROCESS:
        extras.require(extras.of_backend(route.provider))
        from autoctx.providers.local.client import Local

        return Local(route, settings.root)
    key = api_key(settings, route)
    if route.provider == "anthropic":
        from autoctx.providers.anthropic_messages import AnthropicMessages

        return AnthropicMessages(route, key)
    from autoctx.providers.openai_chat import OpenAIChat

    return OpenAIChat(route, key)
