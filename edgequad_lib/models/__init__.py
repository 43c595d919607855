"""One network a file, the linear models, what each declares of itself, and the registry."""
