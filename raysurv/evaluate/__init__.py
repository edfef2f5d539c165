"""Scores the refitted models. This is the only code that is given test rows."""
