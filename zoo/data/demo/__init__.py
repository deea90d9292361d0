"""Generates landscapes, so that every recipe runs offline."""

from zoo.data.demo.cache import demo_folder

__all__ = ["demo_folder"]
