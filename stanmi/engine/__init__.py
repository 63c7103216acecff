"""Running the compiled Stan programs. Nothing here knows a model family."""
