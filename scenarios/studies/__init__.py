"""Studies, in which the bundle is a source file: what they share, and any program against a metric."""
