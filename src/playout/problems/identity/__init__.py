"""Whether a problem is the one that some stored work was done on."""
