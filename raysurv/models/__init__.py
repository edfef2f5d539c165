"""The models, one to a file. `registry` lists them and `base` says what a model is."""
