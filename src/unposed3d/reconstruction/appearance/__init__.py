"""The colours and parts of a fitted surface, from its photos."""
