"""From pixels to oriented contours. Arrays in, arrays out."""
