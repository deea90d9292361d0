"""The commands on a trained model: predict, evaluate and export."""
