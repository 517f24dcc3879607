"""Problems given by their transition probabilities and rewards."""
