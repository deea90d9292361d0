"""Decides whether a config file may import the code that its `model.imports` names.

A run signs its imports with a key that stays on this machine, as Jupyter signs notebooks. So the
user's own runs are trusted wherever they are moved, and a run from elsewhere is not.
"""

import contextlib
import hmac
import json
import secrets
from pathlib import Path

from zoo import files
from zoo.config.dotted import Settings, flatten
from zoo.config.flags import Arguments
from zoo.errors import UserError

SIGNATURE = "imports_signature"
"""The key in a run's `config.yaml`."""
_IMPORTS = "model.imports"


def sign(imports: list[str]) -> Settings:
    """Returns the entry that marks a run's `config.yaml` as made on this machine."""
    if not imports:
        return {}
    # Without a key, the run only needs --trust_code later.
    with contextlib.suppress(OSError, UserError):
        if not _key_file().exists():
            with files.atomic(_key_file()) as draft:
                draft.touch(0o600)
                draft.write_bytes(secrets.token_bytes(32))
        return {SIGNATURE: _signature(imports)}
    return {}


def require_trust(settings: Settings, path: Path, arguments: Arguments) -> None:
    """Refuses the settings of the file `path` if they would import code that is not trusted."""
    if arguments.trust_code or _IMPORTS in arguments.given:  # Those replace the file's.
        return
    for key, imports in flatten(settings).items():
        if key.endswith(_IMPORTS) and imports and not _is_signed(imports, settings.get(SIGNATURE)):
            raise UserError(
                f"{path} would run the Python code in {imports}, and it is not from a run that was "
                "made on this machine. If you trust that code, add --trust_code, or "
                "trust_code=True in Python."
            )


def _is_signed(imports: object, signature: object) -> bool:
    with contextlib.suppress(OSError, TypeError):
        return hmac.compare_digest(_signature(imports), str(signature))
    return False


def _signature(imports: object) -> str:
    return hmac.new(_key_file().read_bytes(), json.dumps(imports).encode(), "sha256").hexdigest()


def _key_file() -> Path:
    return files.cache_directory() / "trust.key"
