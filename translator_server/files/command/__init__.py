"""The `translate` command: `paths` plans the work, `run` does it, and `outputs` writes it."""
