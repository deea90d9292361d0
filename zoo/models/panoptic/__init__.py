"""Models that give each pixel a class and an instance, in images and through video."""
