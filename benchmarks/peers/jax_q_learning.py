"""Q-learning on Taxi in JAX: the table as arrays, one compiled scan, and the random numbers drawn in blocks."""

import json
import sys

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.harness import best_of

STEPS, BLOCK = int(sys.argv[1]), 10_000
STEP_SIZE, EPSILON, DISCOUNT, TIME_LIMIT = 0.1, 0.1, 0.99, 200

env = gymnasium.make("Taxi-v4").unwrapped
N_STATES, N_ACTIONS = int(env.observation_space.n), int(env.action_space.n)
outcomes = [[env.P[state][action][0] for action in range(N_ACTIONS)] for state in range(N_STATES)]
next_states, rewards, dones = (
    jnp.array([[outcome[field] for outcome in row] for row in outcomes], dtype)
    for field, dtype in [(1, jnp.int32), (2, jnp.float32), (3, bool)]
)
first_states = jnp.array(np.nonzero(env.initial_state_distrib)[0])


def one_step(carry, draws):
    (q, state, age), (explores, any_action, first_state) = carry, draws
    values = q[state]
    action = jnp.where(explores, any_action, jnp.argmax(values))
    next_state, done = next_states[state, action], dones[state, action]
    future = jnp.where(done, 0, DISCOUNT * jnp.max(q[next_state]))
    q = q.at[state, action].add(STEP_SIZE * (rewards[state, action] + future - values[action]))
    resets = done | (age == TIME_LIMIT - 1)
    return (q, jnp.where(resets, first_state, next_state), jnp.where(resets, 0, age + 1)), None


def one_block(carry, key):
    coin, place = jax.random.uniform(key, (2, BLOCK))
    # One draw serves twice.
    any_action = jnp.minimum(coin * (N_ACTIONS / EPSILON), N_ACTIONS - 1).astype(jnp.int32)
    first_state = first_states[(place * len(first_states)).astype(jnp.int32)]
    return jax.lax.scan(one_step, carry, (coin < EPSILON, any_action, first_state))


@jax.jit
def train(key):
    carry = jnp.zeros((N_STATES, N_ACTIONS)), first_states[0], 0
    (q, _, _), _ = jax.lax.scan(one_block, carry, jax.random.split(key, STEPS // BLOCK))
    return q


seconds, q = best_of(lambda: train(jax.random.key(1)).block_until_ready(), 4)  # The first run compiles.
print(json.dumps({"rate": STEPS / seconds, "value": float(q[first_states].max(axis=1).mean())}))
