"""The classical models that the papers compare with."""
