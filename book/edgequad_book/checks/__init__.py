"""The labs' checks: a module for each lab, with a function for each task."""
