"""Paths and URIs, and files on them. It knows nothing of studies or runs."""
