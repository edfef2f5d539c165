"""Chooses each arm's configuration inside each outer split. Only `tune` imports Ray."""
