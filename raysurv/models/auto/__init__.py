"""`auto`, the default model. `model` assembles it from the other files' parts."""
