"""From oriented contours to a merge tree, and questions put to that tree. Arrays in, arrays out."""
