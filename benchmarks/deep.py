"""DQN beside hand-written JAX and Stable-Baselines3: the same network, batch and number of updates, on one core."""

import importlib.util
import statistics
import sys

import playout as po
from benchmarks._deep import BUFFER, DISCOUNT, EPSILON, RATE, TARGET, WARMUP, WORKLOADS, breakout
from benchmarks.harness import agree, one_core, peer, process, row


def plain(name):
    """The workload's method, with all that the peers lack switched off."""
    width, batch, every = WORKLOADS[name]
    return po.DQN(
        hidden=(width, width) if width else None,
        batch_size=batch,
        train_every=every,
        buffer_size=BUFFER,
        warmup=WARMUP,
        target_every=TARGET // every,
        learning_rate=RATE,
        epsilon=EPSILON,
        discount=DISCOUNT,
        loss="huber",
        double=False,
        n=1,
        persistence=1,
        normalize=False,
        evaluations=0,
        device="cuda" if name == "atari" else "cpu",
    )


def timed(problem, name, steps, repeats=2):
    """The best rate of a whole run of `steps` after the warm-up, whose time counts against playout; and the run."""
    po.learn(problem, plain(name), steps=WARMUP + 100, seed=0)
    runs = [po.learn(problem, plain(name), steps=WARMUP + steps, seed=0) for _ in range(repeats)]
    return steps / min(run.seconds for run in runs), runs[0]


def beside_jax(name, target):
    theirs = peer("jax_dqn.py", name).answer
    rate, run = timed("cart-pole", name, 40_000, repeats=3 if name == "small" else 1)
    agree(name, 0, playout=run.learner.trainer.updates, jax=theirs["updates"])
    late = run.curve[run.curve.step > run.steps - 10_000]
    note = f"late episodes last {late.length.mean():.0f} and {theirs['length']:.0f} steps"
    row(f"DQN {name}, compiled CartPole", rate, "JAX", theirs["rate"], "steps/s", target, note)


def beside_sb3(title, problem, name, our_steps, their_steps, target):
    theirs = peer("sb3_dqn.py", name, their_steps).answer
    rate, run = timed(problem, name, our_steps)
    agree(title, 0, playout=run.learner.architecture.n_weights, sb3=theirs["weights"])
    agree(title, 0, playout=run.learner.trainer.updates / our_steps, sb3=theirs["updates"] / their_steps)
    row(title, rate, "Stable-Baselines3", theirs["rate"], "steps/s", target)


def solve_cart_pole(steps=50_000, seeds=5):
    """The defaults, from the command line: starting, learning and scoring. Gymnasium calls 475 solved."""
    command = (
        sys.executable,
        "-m",
        "playout",
        "learn",
        "CartPole-v1",
        "--method",
        "dqn",
        "--steps",
        steps,
        "--json",
    )
    runs = [process(*command, "--seed", seed) for seed in range(seeds)]
    solved = sum(run.answer["score"]["mean"] >= 475 for run in runs)
    seconds = statistics.median(run.seconds for run in runs)
    print(f"CartPole-v1, {steps:,} steps, whole process: {seconds:.2f} s; {solved} of {seeds} seeds solve it")


def main():
    with one_core():
        beside_jax("small", 2)
        beside_jax("large", 1.2)
        real = po.problem("CartPole-v1", route="step")
        beside_sb3("DQN small, Gymnasium's CartPole", real, "small", 40_000, 3_000, 30)
        if importlib.util.find_spec("minatar") and importlib.util.find_spec("torch"):
            import torch

            torch.set_num_threads(1)
            beside_sb3("DQN convolutional, MinAtar Breakout", breakout, "conv", 8_000, 4_000, 2)
        else:
            print("The convolutional workload needs torch and minatar in this environment too.")
    solve_cart_pole()
