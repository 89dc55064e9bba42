"""From items to token sequences, and from hypotheses back to results."""
