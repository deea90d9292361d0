"""Models that find objects: their boxes, classes and masks."""
