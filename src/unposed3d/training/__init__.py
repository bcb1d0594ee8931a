"""Training the network and the painter on posed cars."""
