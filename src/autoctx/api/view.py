"""What the views share. A view is one screen's worth of the store, and never holds a sealed case."""

from pydantic import ConfigDict


class View:
    __pydantic_config__ = ConfigDict(use_attribute_docstrings=True)  # they become the OpenAPI descriptions
