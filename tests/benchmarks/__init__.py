"""Speed benchmarks. ``make speed`` runs them; the machine should be otherwise idle."""
