"""ReloadConfiguration: the running plant follows its configuration file, wholly or not at all."""
