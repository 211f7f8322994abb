"""Whether the installed builds can use the GPUs and their driver."""
