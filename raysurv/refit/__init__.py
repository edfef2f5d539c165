"""Trains each chosen configuration on all of its split's training rows. Only `train` imports Ray."""
