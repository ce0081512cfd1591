"""The one driver: stopping, history, callbacks, progress and errors, for every solver."""
