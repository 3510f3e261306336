"""Parameter learning, structure learning and conditional independence tests."""
