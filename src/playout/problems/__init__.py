"""Models, tables and Gymnasium environments, and how each is made ready to run."""
