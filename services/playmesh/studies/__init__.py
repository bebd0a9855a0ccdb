"""Questions about finished runs: `sweep`, `compare`, `balance`, and their positions and networks."""
