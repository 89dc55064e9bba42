"""Models whose weights are on the replicas of a Ray Serve cluster."""
