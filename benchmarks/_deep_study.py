"""What `po.DQN()` learns with no options, and what each stabiliser buys. It takes about half an hour on one core.

Usage: python -m benchmarks._deep_study [classic] [lost-sales] [lunar-lander] [ablation] [breakout]
LunarLander needs `gymnasium[box2d]`, and Breakout needs `torch` and `minatar`.
"""

import sys
from statistics import median

import playout as po
from benchmarks._deep import breakout

CLASSIC = "CartPole-v1", "Acrobot-v1", "MountainCar-v0"
VARIANTS = {
    "default": po.DQN(),
    "no replay": po.DQN(buffer_size=None),
    "no target network": po.DQN(target_every=None),
    "functional regularisation": po.DQN(regularization=1.0),
}


def on_real(problem, run):
    """The mean of 100 new episodes in the environment itself, never its twin."""
    return po.evaluate(po.problem(problem, route="step"), run.policy, episodes=100, seed=1000 + run.seed).mean


def exactly(problem, run):
    return po.evaluate(problem, run.policy, exact=True).mean


def study(name, problem, steps, seeds, score=on_real):
    scores, seconds = [], []
    for seed in range(seeds):
        run = po.learn(problem, po.DQN(), steps=steps, seed=seed)
        scores.append(score(problem, run))
        seconds.append(run.seconds)
        print(f"  {name}, seed {seed}: {scores[-1]:.5g}", file=sys.stderr, flush=True)
    figures = f"median {median(scores):.5g}, from {min(scores):.5g} to {max(scores):.5g}"
    print(f"{name}, {steps:,} steps, {seeds} seeds: {figures}; {median(seconds):.0f} s a run", flush=True)


def ablation(steps=100_000, seeds=5):
    """The kept policy's score, and in brackets the mean of all the run's evaluations; medians over the seeds."""
    for title, method in VARIANTS.items():
        cells = []
        for problem in CLASSIC:
            runs = [po.learn(problem, method, steps=steps, seed=seed) for seed in range(seeds)]
            kept = median(po.evaluate(problem, run.policy, episodes=300, seed=1000).mean for run in runs)
            along = median(run.learner.history.to_frame().evaluation.mean() for run in runs)
            cells.append(f"{kept:.0f} ({along:.0f})")
        print(f"| {title} | {' | '.join(cells)} |", flush=True)


PARTS = {
    "classic": lambda: [study(name, name, 200_000, 10) for name in CLASSIC],
    "lost-sales": lambda: study("lost sales", po.zoo.LostSales(penalty=4, lead_time=4), 200_000, 10, exactly),
    "lunar-lander": lambda: study("LunarLander-v3", "LunarLander-v3", 500_000, 10),
    "ablation": ablation,
    "breakout": lambda: study("MinAtar Breakout", breakout, 500_000, 3),
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
