"""Localisation files that hold each source beside its translation."""
