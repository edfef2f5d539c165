"""report.html, its figures and results.xlsx."""
