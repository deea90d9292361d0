"""The sections of settings that tasks share. `docs/settings.md` explains each setting."""
