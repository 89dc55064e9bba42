"""The web page: its static files, and the routes that serve them."""
