"""Installs of this project that the checkout cannot make up for."""

import shutil
import subprocess
import sysconfig

from tests.support import processes

# The environment's own setuptools builds the wheel, so that no package index is asked.
OFFLINE = "--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"


def tracked_files():
    listed = subprocess.check_output(["git", "ls-files", "-z"], cwd=processes.ROOT, text=True)
    return [name for name in listed.split("\0") if (processes.ROOT / name).is_file()]


def copy_tracked_files(folder):
    """Copies the files that git tracks, as they are now, and returns `folder`."""
    for name in tracked_files():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(processes.ROOT / name, folder / name)
    return folder


def run_installed(site, *arguments, cwd):
    """Runs Python with the project from `site`, and the libraries of this environment."""
    libraries = {sysconfig.get_path(kind) for kind in ("purelib", "platlib")}
    env = {"PYTHONPATH": ":".join([str(site), *libraries])}
    # -S leaves out the import hook of an editable install.
    return processes.run("-S", *arguments, env=env, cwd=cwd)
