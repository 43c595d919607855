"""One model a file, their shared layers, and the registry."""
