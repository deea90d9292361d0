"""Gathers `report.html` from the other files of a run."""

import shlex
from pathlib import Path

from zoo import files
from zoo.config import yaml_files
from zoo.reporting.embedding import data_url
from zoo.reporting.page import Page
from zoo.reporting.run_files import contents, history
from zoo.runs.directory import RunDirectory


def write_report(directory: RunDirectory, model_name: str) -> Path:
    """Writes the page in that directory, and returns its path."""
    folder, settings = directory.path, directory.path / "config.yaml"
    samples = sorted((folder / "samples").glob("epoch_*.png"))[-1:]
    pictures = [("Generated images", path, "image/png") for path in samples]
    pictures.append(("Augmented training samples", directory.data_samples, "image/jpeg"))
    recipe = yaml_files.read(settings)["recipe"] if settings.is_file() else ""
    command = ["zoo", recipe, f"--config={settings}", f"--model_dir={folder}-again"]
    page = Page(
        title=f"{model_name}: {folder.name}",
        command=shlex.join(command) if settings.is_file() else "",
        settings=files.read_text(settings) if settings.is_file() else "",
        history=history(folder),
        scores=contents(folder / "metrics.json"),
        best=directory.best_scores() or {},
        details=contents(directory.details),
        data=contents(directory.data_report),
        teacher=contents(directory.teacher_and_student),
        pictures={
            title: data_url(path.read_bytes(), kind)
            for title, path, kind in pictures
            if path.is_file()
        },
    )
    files.write_text(folder / "report.html", page.html())
    return folder / "report.html"
