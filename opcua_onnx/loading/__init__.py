"""From a configuration and a model file to a Plan, and the stored versions of a model."""
