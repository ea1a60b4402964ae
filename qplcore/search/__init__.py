"""Blanket search, and the ways to join blankets into a graph."""
