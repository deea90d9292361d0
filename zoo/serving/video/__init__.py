"""Reads and writes video files, and tracks objects through them."""
