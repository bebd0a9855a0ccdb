"""The trainer: follows the stored games, trains on them, and publishes model versions."""
