"""Submissions in; gradebooks, feedback and platform bundles out."""
