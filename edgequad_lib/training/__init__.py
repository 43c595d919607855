"""From a configuration to a fitted predictor, and every model as a scikit-learn estimator."""
