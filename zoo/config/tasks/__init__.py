"""The whole config of each task."""
