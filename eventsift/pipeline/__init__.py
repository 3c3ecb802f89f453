"""Videos to vectors, and vectors into stores."""
