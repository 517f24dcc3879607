"""DQN on CartPole as one compiled JAX program, with the environment inside it. Usage: jax_dqn.py small|large"""

import json
import sys
import time
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from benchmarks._deep import BUFFER, DISCOUNT, EPSILON, RATE, TARGET, WARMUP, WORKLOADS

WIDTH, BATCH, EVERY = WORKLOADS[sys.argv[1]]
SYNCS, CALLS = 20, 3  # Target periods in one call, and timed calls.


class Cart(NamedTuple):
    state: jax.Array
    age: jax.Array
    episodes: jax.Array


class Learner(NamedTuple):
    weights: list
    mean: list
    square: list
    updates: jax.Array
    cart: Cart
    memory: jax.Array  # Rows of state, next state, action, reward, and the weight of the next value.
    steps: jax.Array


def values(weights, x):
    *hidden, (matrix, bias) = weights
    for inner, offset in hidden:
        x = jax.nn.relu(x @ inner + offset)
    return x @ matrix + bias


def act(weights, epsilon, cart, noise):
    push = jnp.where(noise[0] < epsilon, noise[1] < 0.5, values(weights, cart.state).argmax()).astype(
        jnp.float32
    )
    _, speed, angle, spin = cart.state
    sin, cos = jnp.sin(angle), jnp.cos(angle)
    thrust = (20 * push - 10 + 0.05 * spin * spin * sin) / 1.1
    turning = (9.8 * sin - thrust * cos) / (2 / 3 - 0.05 / 1.1 * cos * cos)
    after = cart.state + 0.02 * jnp.stack([speed, thrust - 0.05 / 1.1 * turning * cos, spin, turning])
    fell = (abs(after[0]) > 2.4) | (abs(after[2]) > jnp.pi / 15)
    over = fell | (cart.age >= 499)
    row = jnp.concatenate([cart.state, after, jnp.stack([push, 1.0, DISCOUNT * (1.0 - fell)])])
    state = jnp.where(over, 0.1 * noise[2:] - 0.05, after)
    return Cart(state, jnp.where(over, 0, cart.age + 1), cart.episodes + over), row


def huber(weights, lagged, rows):
    target = rows[:, 9] + rows[:, 10] * values(lagged, rows[:, 4:8]).max(axis=1)
    q = values(weights, rows[:, :4])
    error = abs(jnp.where(rows[:, 8] > 0, q[:, 1], q[:, 0]) - target)
    return jnp.where(error < 1, error * error / 2, error - 0.5).mean()


def between_syncs(learner, key):
    lagged = learner.weights

    def learn(old, noise):
        cart, rows = lax.scan(lambda c, u: act(old.weights, EPSILON, c, u), old.cart, noise[0], unroll=True)
        memory = lax.dynamic_update_slice(old.memory, rows, (old.steps % BUFFER, 0))
        steps, t = old.steps + EVERY, old.updates + 1
        drawn = (noise[1] * jnp.minimum(steps, BUFFER)).astype(jnp.int32)
        slopes = jax.grad(huber)(old.weights, lagged, memory.at[drawn].get(mode="clip"))
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, old.mean, slopes)
        square = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, old.square, slopes)
        size = RATE * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
        weights = jax.tree.map(lambda w, m, v: w - size * m / (jnp.sqrt(v) + 1e-8), old.weights, mean, square)
        return Learner(weights, mean, square, t, cart, memory, steps), None

    acting, sampling = jax.random.split(key)
    updates = TARGET // EVERY
    noise = jax.random.uniform(acting, (updates, EVERY, 6)), jax.random.uniform(sampling, (updates, BATCH))
    return lax.scan(learn, learner, noise)


@jax.jit
def warm_up(key):
    *keys, key = jax.random.split(key, 4)
    shapes = (4, WIDTH), (WIDTH, WIDTH), (WIDTH, 2)
    weights = [
        (jax.random.uniform(k, s, minval=-1) / s[0] ** 0.5, jnp.zeros(s[1])) for k, s in zip(keys, shapes)
    ]
    cart = Cart(jnp.zeros(4), jnp.int32(0), jnp.int32(0))
    cart, rows = lax.scan(lambda c, u: act(weights, 1.0, c, u), cart, jax.random.uniform(key, (WARMUP, 6)))
    zeros, memory = jax.tree.map(jnp.zeros_like, weights), jnp.zeros((BUFFER, 11)).at[:WARMUP].set(rows)
    return Learner(weights, zeros, zeros, jnp.float32(0), cart, memory, jnp.int32(WARMUP))


train = jax.jit(lambda learner, keys: lax.scan(between_syncs, learner, keys)[0], donate_argnums=0)
learner, seconds = warm_up(jax.random.key(0)), []
for call in range(1 + CALLS):  # The first call compiles.
    keys, episodes = jax.random.split(jax.random.key(1 + call), SYNCS), int(learner.cart.episodes)
    began = time.perf_counter()
    learner = jax.block_until_ready(train(learner, keys))
    seconds.append(time.perf_counter() - began)
length = SYNCS * TARGET / (int(learner.cart.episodes) - episodes)
print(
    json.dumps({"rate": SYNCS * TARGET / min(seconds[1:]), "updates": int(learner.updates), "length": length})
)
