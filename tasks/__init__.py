"""One Prefect task per role, round and gate."""

from autoctx.core import telemetry

telemetry.switch_off()
