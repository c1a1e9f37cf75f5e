"""From the names in a config to modules: built-ins and users' own, and the checks on them."""
