"""The server under stress, and under requests, callers and models that could harm the rest."""
