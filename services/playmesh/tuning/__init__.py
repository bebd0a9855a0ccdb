"""`bench`, `tune` and `doctor`, and the throw-away meshes and model timings that they share."""
