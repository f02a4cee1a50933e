class DaglingsError(Exception):
    """Wrong usage or a fault of the grader. The message is complete: front ends show it and exit with 2."""
