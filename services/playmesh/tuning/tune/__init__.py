"""`playmesh tune`: measures the model alone, then whole meshes, and writes the quickest settings."""
