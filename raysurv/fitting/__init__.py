"""Fits and packs: the units of work, and the code that does them. Tune's trials and Train's workers share it."""
