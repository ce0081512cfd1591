"""The ways to move the weights. Each is a `gdfast._training.run.Run`."""
