"""From saved predictions and labels to the choice and the verdict."""
