"""Reads file formats and folder layouts."""
