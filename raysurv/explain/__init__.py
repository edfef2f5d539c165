"""Explains the saved models on their held-out patients. Only `data` imports Ray."""
