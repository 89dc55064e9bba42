"""The queue in front of an engine, which decides whose sentences go next."""
