"""Predicts a folder or a video, and writes the results to files."""
