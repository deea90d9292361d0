"""Reads the exports of labelling tools that hold the objects of many images in one file."""

from zoo.data.readers.exports import createml, cvat, label_studio, tables, via
from zoo.data.readers.exports.base import ExportFormat

FORMATS: tuple[ExportFormat, ...] = (
    *(cvat.FORMAT, label_studio.FORMAT, via.FORMAT, createml.FORMAT),
    *(tables.BOXES, tables.RUNS),
)
