"""Decodes image files, and lists folders of images without labels."""
