"""The HTTP server: a Flask app with a blueprint for each protocol, and its process."""
