"""The author's proof of a course."""
