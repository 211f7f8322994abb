"""What the dynamic loader would do, on Linux, Windows and macOS."""
