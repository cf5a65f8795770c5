"""The versions of models under <dataDir>/versions: their files, which models share, and each model's history."""
