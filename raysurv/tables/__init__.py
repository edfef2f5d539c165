"""Files as tables of cells, whatever their format. Nothing here knows what a cohort is."""
