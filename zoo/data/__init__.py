"""Finds, checks, reads and augments labelled images."""

from zoo.data import transforms
from zoo.data.buckets import aspect_buckets
from zoo.data.clips import frame_pairs
from zoo.data.objects import Entry, Objects
from zoo.data.pipelines import partners, training_samples, validation_samples
from zoo.data.records import Dataset, Record
from zoo.data.skeletons import KeypointDataset, Skeleton
from zoo.data.sources import open_dataset
from zoo.data.sources.registered import register_dataset
from zoo.data.views import shrunk

__all__ = [
    "Dataset",
    "Entry",
    "KeypointDataset",
    "Objects",
    "Record",
    "Skeleton",
    "aspect_buckets",
    "frame_pairs",
    "open_dataset",
    "partners",
    "register_dataset",
    "shrunk",
    "training_samples",
    "transforms",
    "validation_samples",
]
