"""The server process: its port, its signals and its HTTP server."""
