"""What happens in which order."""

from autoctx.core import telemetry

telemetry.switch_off()
