"""What a scene is made of: frames with their cameras, sweeps and labelled boxes."""
