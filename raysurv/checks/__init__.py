"""Looks at a cohort for what would make its scores mislead. Nothing here is fitted or reaches a model."""
