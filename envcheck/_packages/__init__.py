"""The installed distributions: which there are, which owns a file, and what they require."""
