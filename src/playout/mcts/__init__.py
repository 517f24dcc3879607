"""Monte Carlo tree search. The algorithm is `uct.simulate`, and the public class is `planner.MCTS`."""
