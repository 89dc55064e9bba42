"""A module for each source of models. It reads that source's list into offers, best first."""
