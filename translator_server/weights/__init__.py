"""Reads model files into NumPy arrays, without torch. Nothing here knows the server's config."""
