"""Registers the built-in fields of a sample, each with its kind.

A field's kind gives its dtype and shape, and says how it is moved, filtered, padded and joined.
"""

import tensorflow as tf

from zoo.data.fields.keypoints import Keypoints
from zoo.data.fields.kinds import PerObject, PerSample
from zoo.data.fields.objects import Boxes, ObjectMasks, Points
from zoo.data.fields.oriented import OrientedBoxes
from zoo.data.fields.pixels import ClassMap, Depth, Image, InstanceMap
from zoo.data.fields.schema import register_field
from zoo.data.fields.views import ViewWindow

register_field("image", Image())
register_field("source", Image())
register_field("mask", ClassMap())
register_field("instances", InstanceMap())
register_field("depth", Depth())
register_field("boxes", Boxes())
register_field("classes", PerObject(tf.int32, padding=-1))
register_field("confidences", PerObject(tf.float32))
register_field("instance_masks", ObjectMasks())
register_field("points", Points())
register_field("keypoints", Keypoints())
register_field("flip_indices", PerSample(tf.int32, (None,)))
register_field("oriented_boxes", OrientedBoxes())
register_field("label", PerSample(tf.int32))
register_field("labels", PerSample(tf.int32, (None,)))
register_field("probabilities", PerSample(tf.float32, (None,)))
register_field("seed", PerSample(tf.int64, (2,)))
register_field("progress", PerSample(tf.float32))
register_field("canvas", PerSample(tf.int32, (2,)))
register_field("crop_seed", PerSample(tf.int64, (2,)))
register_field("view", PerSample(tf.uint8, (None, None, 3)))
register_field("view_window", ViewWindow())
