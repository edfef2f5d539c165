"""Cohorts to try raysurv on."""
