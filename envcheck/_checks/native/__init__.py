"""Whether compiled code will load and run on the machine."""
