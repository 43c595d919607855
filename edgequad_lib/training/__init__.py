"""The training loop, its objectives, predictors and the scikit-learn estimator."""
