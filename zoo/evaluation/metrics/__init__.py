"""The arithmetic behind the scores."""
