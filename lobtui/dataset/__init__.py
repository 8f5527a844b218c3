"""From stored books to samples, features, labels and splits."""
