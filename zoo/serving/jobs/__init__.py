"""Predicts folders and videos, and writes the results to files."""
