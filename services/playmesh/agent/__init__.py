"""The agent service: a position in the plain notation goes in, and a move comes out."""
