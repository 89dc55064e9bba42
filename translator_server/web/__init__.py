"""The HTTP server: a Flask app with every protocol's routes, and its process."""
