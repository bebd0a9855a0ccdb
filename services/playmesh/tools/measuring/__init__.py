"""What `bench` and `tune` share: throw-away meshes, and the model timed alone."""
