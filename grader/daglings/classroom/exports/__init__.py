"""Bundles for other platforms, and the autograders that run in them."""
