"""What comes before the first step: devices, data, the model, optimizers and first weights."""
