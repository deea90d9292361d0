"""Finds a data set's splits, and pairs its images with their label files."""
