"""`onevector play`: a local page to type into."""
