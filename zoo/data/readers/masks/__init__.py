"""Reads labels that are stored as mask images."""
