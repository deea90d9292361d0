"""Says in one sentence what each score means, for every table and page."""

import re
from collections.abc import Iterable

_MEANINGS = {
    "loss": "The error that training tries to reduce; lower is better.",
    # Classes.
    "accuracy": "The share of the images whose class, or whole set of labels, is right.",
    "top5_accuracy": "The share of the images whose true class is among the 5 likeliest.",
    "mean_ap": "The mean of the classes' AP, which is 1 if a class's images outrank all others.",
    "probability_of_the_truth": "The probability that the model gives to the right answer.",
    # Classes and objects.
    "precision": "The share of the predictions that are right.",
    "recall": "The share of the true objects or labels that are found.",
    "f1": "The harmonic mean of precision and recall, which is high only if both are.",
    "count_error": "By how many objects an image's counts are off on average, added up over the "
    "classes; lower is better.",
    "threshold": "The score that a prediction must pass, unless its class has its own threshold.",
    "best_f1": "The F1 that the model would reach with thresholds chosen on these images.",
    "best_f1_threshold": "The threshold that would give the best F1 on these images.",
    "ap": "Average precision, from 0 to 1. It is high if the model finds everything with few false "
    "alarms. For objects, it also rewards a tight fit.",
    "ap50": "Average precision where a loose fit counts: an overlap (IoU) of 0.5 with the truth.",
    "ap75": "Average precision where only a tight fit counts: an overlap (IoU) of 0.75.",
    "ap_small": "Average precision on objects of up to 32x32 pixels.",
    "ap_medium": "Average precision on objects from 32x32 to 96x96 pixels.",
    "ap_large": "Average precision on objects of over 96x96 pixels.",
    r"ar(\d+)": "Average recall is the share of the objects found if each image may report "
    "{} of each class.",
    "ar_small": "Average recall on objects of up to 32x32 pixels.",
    "ar_medium": "Average recall on objects from 32x32 to 96x96 pixels.",
    "ar_large": "Average recall on objects of over 96x96 pixels.",
    "(?:median_)?angle_error": "The median gap in degrees between the longer sides of true and "
    "found boxes, apart from nearly square ones; lower is better.",
    # Keypoints.
    "keypoint_ap": "Average precision, from 0 to 1, where a subject counts as found if its "
    "keypoints are close for its size (OKS).",
    r"keypoint_ap(\d+)": "Average precision where keypoints count from an OKS of 0.{}.",
    "(mean|median)_pixel_error": "The {} distance in pixels between a labelled keypoint and its "
    "prediction; lower is better.",
    "subjects_missed": "The share of the subjects that nothing is detected on, so that the pixel "
    "errors leave them out.",
    # Pixels and segments.
    "iou": "The overlap of a class's true and predicted pixels, divided by their union.",
    "mean_iou": "The overlap of true and predicted pixels divided by their union, averaged over "
    "the classes.",
    "pixel_accuracy": "The share of the pixels that get the right class.",
    "pq": "Panoptic quality, from 0 to 1, rewards finding every segment (RQ) and fitting it (SQ).",
    "sq": "Segmentation quality is the mean overlap (IoU) of the segments that are found.",
    "rq": "Recognition quality is the F1 of the segments, where an overlap (IoU) over 0.5 counts.",
    # Video.
    "stq": "Segmentation and tracking quality is the geometric mean of aq and stq_iou.",
    "aq": "Association quality says how well each object keeps one id through its clip.",
    "stq_iou": "The mean IoU of the classes over all frames, as STQ counts it.",
    "vpq": "Video panoptic quality is PQ over several frames, so a changed id is a mistake.",
    r"vpq_(\d+)": "Video panoptic quality over windows of length {}.",
    "dvpq": "Video panoptic quality where a pixel with a wrong depth is a mistake too.",
    r"dvpq_([\d.]+)": "DVPQ where a depth may be off by {} times the true depth.",
    "dstq": "The geometric mean of aq, stq_iou and the depth quality dq.",
    # Depth.
    "abs_rel": "The mean error of the depth, as a share of the true depth; lower is better.",
    "sq_rel": "The mean square of the depth's relative error; lower is better.",
    "silog": "The error of the log depth, not counting a wrong overall scale; lower is better.",
    "depth_inliers": "The share of the pixels whose depth is right within a factor of 1.25.",
    "dq": "Depth quality is the geometric mean of dq_1.25 and dq_1.1.",
    r"dq_([\d.]+)": "The share of all pixels whose depth is right within a factor of {}.",
    # Generated images.
    "kid": "Kernel Inception distance says how far generated images are from real ones; lower "
    "is better.",
    "frechet_distance": "The distance between the features of generated and real images, as in "
    "FID; lower is better.",
    "l1": "The mean difference between generated and real pixels, from 0 to 1; lower is better.",
    "1_-_l1": "1 minus the mean difference between generated and real pixels.",
}
_VARIANTS = {
    "agreement_(.+)": "measured against the teacher's labels, which may be wrong",
    "mask_(.+)": "measured on masks",
    "keypoint_(.+)": "measured on keypoints",
    "(.+)_things": "for countable objects only",
    "(.+)_stuff": "for regions such as sky or road only",
}
_ERROR_WORDS = (
    r"loss|error|distance|entropy|perplexity|hausdorff|silog|"
    r"(^|_)(err|mae|mape|r?msl?e|nll|epe|[ckw]er|[fk]id|lpips|l[12]|rel|hd\d*)(_|$)"
)


def meaning(score: str) -> str:
    """Explains a score, named by its key or in words. Returns "" for a score of the user's own."""
    name = score.lower().replace(" ", "_").removeprefix("val_")
    for pattern, sentence in _MEANINGS.items():
        if match := re.fullmatch(pattern, name):
            return sentence.format(*match.groups())
    for pattern, variant in _VARIANTS.items():
        if (match := re.fullmatch(pattern, name)) and (sentence := meaning(match[1])):
            return f"{sentence.removesuffix('.')} ({variant})."
    return ""


def meanings(scores: Iterable[str]) -> dict[str, str]:
    """Returns the meaning of each of those scores that has one."""
    return {score: sentence for score in scores if (sentence := meaning(score))}


def direction_by_name(score: str) -> str:
    """Returns "min" if a score's name is that of an error or a distance, and otherwise "max"."""
    return "min" if re.search(_ERROR_WORDS, score.lower()) else "max"
