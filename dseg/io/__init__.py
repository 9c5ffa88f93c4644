"""Files: images in, the result store, and exports."""
