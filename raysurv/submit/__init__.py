"""Sends a study to a cluster through Ray's Jobs API, and brings its run back."""
