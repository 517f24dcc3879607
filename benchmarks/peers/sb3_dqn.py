"""Stable-Baselines3's DQN on one thread, and for atari a GPU. Usage: sb3_dqn.py small|conv|atari STEPS"""

import json
import sys
import time

import gymnasium
import numpy as np
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from benchmarks._deep import BUFFER, DISCOUNT, EPSILON, RATE, TARGET, WARMUP, WORKLOADS, breakout
from tests.networks.paddle import paddle


class Filters(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 16 * 8 * 8)
        self.convolution = nn.Conv2d(space.shape[-1], 16, 3)

    def forward(self, images):
        return self.convolution(images.permute(0, 3, 1, 2)).relu().flatten(1)


torch.set_num_threads(1)
(width, batch, every), steps = WORKLOADS[sys.argv[1]], int(sys.argv[2])
on_gpu = sys.argv[1] == "atari"
if width:
    env, network = gymnasium.make("CartPole-v1"), {"net_arch": [width, width]}
elif on_gpu:
    env, network = paddle(), {}
else:
    env, network = breakout(), {"net_arch": [128], "features_extractor_class": Filters}
model = DQN(
    "CnnPolicy" if on_gpu else "MlpPolicy",
    env,
    learning_rate=RATE,
    buffer_size=BUFFER,
    learning_starts=WARMUP,
    batch_size=batch,
    gamma=DISCOUNT,
    train_freq=every,
    target_update_interval=TARGET,
    exploration_initial_eps=EPSILON,
    exploration_final_eps=EPSILON,
    max_grad_norm=np.inf,
    policy_kwargs=network | {"optimizer_kwargs": {"fused": True}},
    seed=0,
    device="cuda" if on_gpu else "cpu",
)
model.learn(WARMUP + 100)
before, began = model._n_updates, time.perf_counter()
model.learn(steps, reset_num_timesteps=False)
rate = steps / (time.perf_counter() - began)
weights = sum(tensor.numel() for tensor in model.q_net.parameters())
print(json.dumps({"rate": rate, "updates": model._n_updates - before, "weights": weights}))
