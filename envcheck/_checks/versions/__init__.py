"""Whether the versions of packages go together."""
