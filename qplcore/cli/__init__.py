"""The qpl command."""
