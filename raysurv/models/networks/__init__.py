"""The papers' neural models, each on the stacked engine."""
