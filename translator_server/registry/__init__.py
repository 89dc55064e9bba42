"""The set of served models, and a request's way across them."""
