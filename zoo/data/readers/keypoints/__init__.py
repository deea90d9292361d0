"""Reads subjects and their keypoints."""
