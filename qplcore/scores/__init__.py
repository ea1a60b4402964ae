"""Local scores and their counting kernels."""
