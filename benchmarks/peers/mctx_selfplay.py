"""Self-play of pgx's Connect Four by mctx, with playout's default network and simulations, at the best batch size."""

import json

import jax
import jax.numpy as jnp
import mctx
import pgx

from benchmarks.harness import best_of

SIZES, SIMULATIONS, MOVES, BATCHES = (84, 384, 64, 8), 24, 8, (128, 1024)

game = pgx.make("connect_four")
keys = jax.random.split(jax.random.key(0), len(SIZES))
layers = [
    (jax.random.normal(key, (m, n)) / m**0.5, jnp.zeros(n)) for key, m, n in zip(keys, SIZES, SIZES[1:])
]


def network(states):
    x = states.observation.reshape(-1, SIZES[0]).astype(jnp.float32)
    for weights, bias in layers[:-1]:
        x = jax.nn.relu(x @ weights + bias)
    x = x @ layers[-1][0] + layers[-1][1]
    return jnp.where(states.legal_action_mask, x[:, :-1], -1e9), jnp.tanh(x[:, -1])


def expand(_, key, actions, states):
    movers = states.current_player
    states = jax.vmap(game.step)(states, actions)
    logits, values = network(states)
    rewards = states.rewards[jnp.arange(len(actions)), movers]
    discounts = jnp.where(states.terminated, 0.0, -1.0)
    return mctx.RecurrentFnOutput(
        reward=rewards, discount=discounts, prior_logits=logits, value=values
    ), states


@jax.jit
def move(states, key):
    logits, values = network(states)
    root = mctx.RootFnOutput(prior_logits=logits, value=values, embedding=states)
    found = mctx.gumbel_muzero_policy(None, key, root, expand, SIMULATIONS, ~states.legal_action_mask)
    return jax.vmap(game.step)(states, found.action)


def rate(batch):
    first = jax.vmap(game.init)(jax.random.split(keys[-1], batch))

    def play():
        states = first
        for key in jax.random.split(keys[-1], MOVES):
            states = move(states, key)
        jax.block_until_ready(states)

    return batch * MOVES * (SIMULATIONS + 1) / best_of(play)[0]


print(json.dumps({"evaluations_per_second": max(map(rate, BATCHES))}))
