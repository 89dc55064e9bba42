"""The life cycle of a model that runs in this process."""
