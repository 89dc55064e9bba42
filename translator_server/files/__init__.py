"""Files in and out: from a file's bytes to items, and from results back to bytes."""
