"""Reads every file once before training, and lists all that is wrong."""

from zoo.data.check.report import cached_check, check_dataset

__all__ = ["cached_check", "check_dataset"]
