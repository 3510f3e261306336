"""Training without scikit-learn: parameters, trainers, and the pipeline over batch sources."""
