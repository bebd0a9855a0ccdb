"""The self-play service: many games per process, searched through the inference service."""
