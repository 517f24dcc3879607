"""DQN with Atari-sized frames and the network of Mnih et al. 2015 on a GPU, beside Stable-Baselines3."""

import importlib.util

from benchmarks.deep import beside_sb3
from tests.networks.paddle import paddle


def main():
    if not (importlib.util.find_spec("torch") and importlib.import_module("torch").cuda.is_available()):
        print("The GPU workload needs a CUDA build of torch, here and among the peers, and a GPU.")
        return
    beside_sb3("DQN Atari-sized, on a GPU", paddle, "atari", 20_000, 8_000, 2)
