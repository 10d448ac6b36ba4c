"""Using a model, and handing it on."""
