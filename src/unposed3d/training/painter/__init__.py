"""Training the appearance model through the renderer, in both stages; and its archetypes and part labels."""
