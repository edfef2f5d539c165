"""What a run shows while it is going: TensorBoard logs and Ray metrics."""
