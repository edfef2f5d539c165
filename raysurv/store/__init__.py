"""The run folder: how it is read and written, and what belongs in it."""
