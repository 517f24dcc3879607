"""Learning a guide for the search from the games that the search plays against itself, as AlphaZero does."""
