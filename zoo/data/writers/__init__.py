"""Writes labels in the formats that the readers read."""
