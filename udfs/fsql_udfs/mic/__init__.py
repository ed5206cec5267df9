"""The maximal information coefficient. Reading order: `pair`, `categories`, `grids`, `cuts`."""
