"""Grids of experiments, their store and executors, and the thesis's tests."""
