"""Processes that import something slow once, then answer each request from a fork of themselves."""
