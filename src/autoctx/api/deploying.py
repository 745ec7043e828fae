"""The long-lived side of a workspace."""

from autoctx.flows.up import up

__all__ = ["up"]
