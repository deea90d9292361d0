"""Writes a model for another runtime. Each format has a `MARKER` file, `write` and `load`."""
