"""For each task, how held-out predictions point to errors in the labels."""
