"""A folder of images, time series or matrices, and its participants table, become a cohort."""
