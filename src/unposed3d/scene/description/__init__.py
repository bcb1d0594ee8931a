"""The JSON file that describes a scene and its cars."""
