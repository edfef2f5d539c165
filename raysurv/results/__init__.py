"""All the tables of a run: made when it ends, and gathered for one that is old or unfinished."""
