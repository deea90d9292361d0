"""One script per task, and their presets. Installed, this package is `zoo_recipes`."""
