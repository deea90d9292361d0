"""Reads boxes and polygons."""
