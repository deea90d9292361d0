"""Draws labels and predictions on images."""
