"""From what an instructor downloaded to each student's work. Nothing is ever unpacked to disk."""
