"""How a car and its shadows look in one frame."""
