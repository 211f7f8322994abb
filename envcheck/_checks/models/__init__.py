"""Whether model files will load."""
