"""Training the harmonizer's 2D teacher, on disturbed photos and on assets relit under real skies."""
