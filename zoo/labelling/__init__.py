"""Tools that make or judge labels."""
