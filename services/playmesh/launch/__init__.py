"""A service's life, the supervisor, `up`, `train` and Slurm."""
