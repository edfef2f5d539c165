"""Leak-free search, training and evaluation of deep survival models on omics data."""

__version__ = "0.1.0"
