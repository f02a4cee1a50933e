"""Grading. `grading.grade` is the way in for front ends; `authoring` is what an exercise's checks import."""
