"""All that knows Hydra and OmegaConf: from a command and its config files to checked settings."""
