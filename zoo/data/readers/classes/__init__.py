"""Reads the labels of whole images, and lists of class names."""
