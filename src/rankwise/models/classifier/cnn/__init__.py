"""The CNN paper's network, which is measured against its initialisation."""
