"""Necks combine a backbone's feature maps for a head."""
