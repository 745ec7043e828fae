"""Environments that score an agent without anyone's opinion. One engine plays them all."""
