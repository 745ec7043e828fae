"""Networks that run in this process: distilled students, and pretrained models as providers."""

from autoctx.core import telemetry

telemetry.switch_off()
