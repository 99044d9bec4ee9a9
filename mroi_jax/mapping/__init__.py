"""The map file, its index on the device, and localization."""
