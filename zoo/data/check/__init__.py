"""Reads every file once before training, and lists all that is wrong."""

from zoo.data.check.report import check_dataset

__all__ = ["check_dataset"]
