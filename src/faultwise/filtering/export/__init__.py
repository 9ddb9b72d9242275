"""A filter's step as C99."""
