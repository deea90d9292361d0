"""Reads the file of `--config`, and a run's `config.yaml`. Each must pass the check of trust."""

from collections.abc import Collection
from pathlib import Path

from zoo import remote
from zoo.config.dotted import Settings, merge
from zoo.config.flags import Arguments
from zoo.config.relocation import moved_to
from zoo.config.trust import SIGNATURE, require_trust
from zoo.config.yaml_files import read_settings
from zoo.errors import UserError, suggestion


def read_config_flag(
    recipe: str | None, presets: Collection[str], arguments: Arguments
) -> Settings:
    """Returns the settings in the file that `--config` names, and none if it names a preset."""
    if (name := arguments.config) is None or name in presets:
        return {}
    if not (path := remote.pull(name)).is_file():
        advice = suggestion(name, presets) if presets else "Check the path."
        raise UserError(f"--config={path} is neither a file nor a preset. {advice}")
    return _read(path, recipe, arguments)


def read_run_config(run_dir: Path, recipe: str | None, arguments: Arguments) -> Settings:
    """Returns a run's settings, as they apply in its present folder and on this machine."""
    return without_machine(moved_to(_read(run_dir / "config.yaml", recipe, arguments), run_dir))


def is_run_config(settings: Settings) -> bool:
    """Returns whether a run wrote these settings, which are then complete."""
    return "versions" in settings


def migrated(stored: Settings) -> Settings:
    """Gives a run the value that it had of each newer setting, where that is not the default."""
    return merge({"data": {"split_rules": 1}}, stored)


def without_machine(settings: Settings) -> Settings:
    """Drops a run's devices, since a model that trained on a cluster may predict on a laptop."""
    return {key: value for key, value in settings.items() if key not in ("versions", "devices")}


def _read(path: Path, recipe: str | None, arguments: Arguments) -> Settings:
    settings = read_settings(path, recipe)
    require_trust(settings, path, arguments)
    settings = {key: value for key, value in settings.items() if key != SIGNATURE}
    return migrated(settings) if is_run_config(settings) else settings
