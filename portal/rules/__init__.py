"""Pure rules: no database, network or clock."""
