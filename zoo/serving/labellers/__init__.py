"""For each task, how a model's predictions become labels."""
