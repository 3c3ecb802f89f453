"""Find events in video collections from a few labelled examples and many unlabeled videos."""

import lazy_loader

# The stub lists the public names. Each is imported on first use, so that a command starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
