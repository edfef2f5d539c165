"""The study file: its schema, its search spaces, and how it is read."""
