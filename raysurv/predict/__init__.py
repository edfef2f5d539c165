"""Risks and survival for new patients, from a run folder alone. Nothing here imports Ray."""
