"""For each Python that a test starts: collecting garbage takes a third of importing torch, and of leaving."""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)
