"""What happens in which order."""

import os

# Prefect reads this as it is imported, which is next.
os.environ["DO_NOT_TRACK"] = "1"
