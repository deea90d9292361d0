"""One predictor for each task, which runs its model for `predict` and for export."""
