"""One kind of result for each task."""
