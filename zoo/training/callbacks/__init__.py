"""Keras callbacks for a `Run`. List `Evaluation` first and `Checkpoints` last."""

from zoo.training.callbacks.advice import Advice
from zoo.training.callbacks.checkpoints import Checkpoints
from zoo.training.callbacks.configured import from_config
from zoo.training.callbacks.csv_logger import CSVLogger
from zoo.training.callbacks.evaluation import Evaluation
from zoo.training.callbacks.progress import Progress
from zoo.training.callbacks.report import Report
from zoo.training.callbacks.samples import Samples
from zoo.training.callbacks.save_models import SaveModels
from zoo.training.callbacks.tensorboard import TensorBoard

__all__ = [
    "Advice",
    "CSVLogger",
    "Checkpoints",
    "Evaluation",
    "Progress",
    "Report",
    "Samples",
    "SaveModels",
    "TensorBoard",
    "from_config",
]
