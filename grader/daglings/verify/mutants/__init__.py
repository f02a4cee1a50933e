"""Damages and rewrites a model solution, to find the gaps in its checks."""
