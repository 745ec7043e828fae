"""Turns what a run is given, such as a file, a spec or a goal, into a scenario. Start at `load.py`."""
