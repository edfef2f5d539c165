"""Feature steps. Each is fitted on one training set, and then treats every row by itself."""
