"""Errors, limits, settings, progress, kernels and the thread pool."""
