"""VGG-16 up to pool5, in floating point and in int8."""
