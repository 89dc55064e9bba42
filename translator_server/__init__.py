"""A lightweight REST server for machine translation."""
