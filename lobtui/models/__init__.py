"""Models on arrays. What a model learns is a dict of arrays, so it is stored without pickle."""
