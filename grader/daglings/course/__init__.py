"""What a course holds, and how it is read from a folder."""
