"""What a run keeps in `--model_dir`: checkpoints, model files, history and the report."""
