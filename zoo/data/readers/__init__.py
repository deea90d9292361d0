"""File formats and folder layouts."""
