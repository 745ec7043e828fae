"""serve http."""

from click import Command

http = Command("http")
