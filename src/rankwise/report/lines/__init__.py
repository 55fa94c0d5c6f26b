"""The closing lines of each family's runs. They need no NumPy, so that `--help` stays quick."""
