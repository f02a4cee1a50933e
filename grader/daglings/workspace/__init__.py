"""A learner's files, answers, progress and backups."""
