"""Outer splits, which score, and the inner folds within their training rows, which choose."""
