"""Whether Python packages will import, and their files are whole."""
