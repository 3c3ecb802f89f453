"""The timed functions, each run in its own process. A job imports only what it needs."""
