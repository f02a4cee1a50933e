"""Confinement with Landlock, seccomp and resource limits. It needs neither root nor namespaces."""
