"""Kernel studies: the worker that checks and times, the shapes, and the starting kernels."""
