"""Readers of model files. They know nothing of a config."""
