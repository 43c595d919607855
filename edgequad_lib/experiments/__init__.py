"""Plans, grids of fits, the store of finished fits, and the workers that run them."""
