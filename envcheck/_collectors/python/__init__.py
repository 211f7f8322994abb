"""Facts about the interpreter, its packages and their imports."""
