"""The programs of whole_programs.hpp in JAX and NumPyro, under jit. Usage: jit/NAME"""

import math
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import logsumexp
from programs_harness import HALF_LOG_TWO_PI, INPUTS, WAVE_STEPS, measure

Arrays = list[Array]
Loss = Callable[[Arrays, Arrays], Array]


def chain(p: Arrays, d: Arrays) -> Array:
    inner = jnp.log1p(jnp.exp(jnp.square(jnp.tanh(p[0] * 1.5 + 0.5))))
    return jnp.sum(-jnp.sin(jax.nn.sigmoid(jnp.sqrt(inner))))


def gaussian(p: Arrays, d: Arrays) -> Array:
    z = (d[0] - p[0]) / p[1]
    return jnp.sum(-0.5 * z * z - jnp.log(p[1]) - HALF_LOG_TWO_PI)


def layer_norm(x: Array, gain: Array, shift: Array) -> Array:
    centred = x - x.mean(-1, keepdims=True)
    variance = (centred * centred).mean(-1, keepdims=True)
    return centred / jnp.sqrt(variance + 1e-5) * gain + shift


def mlp(p: Arrays, d: Arrays) -> Array:
    h = d[0]
    for i in range(0, len(p), 4):
        h = jax.nn.gelu(layer_norm(h @ p[i] + p[i + 1], p[i + 2], p[i + 3]), approximate=False)
    return (h * h).mean()


def attention(p: Arrays, d: Arrays) -> Array:
    scores = p[0] @ p[1].mT / 8
    mixed = jax.nn.softmax(scores, -1) @ p[2]
    return (mixed * mixed).sum()


def cross_entropy(p: Arrays, d: Arrays) -> Array:
    logits = p[0] @ p[1]
    return -jnp.take_along_axis(jax.nn.log_softmax(logits, -1), d[0], 1).mean()


def lstm(p: Arrays, d: Arrays) -> Array:
    """With lax.scan, which is how JAX's users write a loop."""

    def step(state: tuple[Array, Array], x: Array) -> tuple[tuple[Array, Array], Array]:
        h, c = state
        gates = jnp.split(x @ p[0] + h @ p[1] + p[2], 4, 1)
        c = jax.nn.sigmoid(gates[1]) * c + jax.nn.sigmoid(gates[0]) * jnp.tanh(gates[2])
        h = jax.nn.sigmoid(gates[3]) * jnp.tanh(c)
        return (h, c), (h * h).mean()

    zeros = jnp.zeros((64, 128))
    return jax.lax.scan(step, (zeros, zeros), d[0])[1].sum()


def differences(x: Array, y: Array) -> Array:
    return x[:, None] - y[None]


def gp(p: Arrays, d: Arrays) -> Array:
    x = d[0] / p[0]
    kernel = p[1] * jnp.exp(-0.5 * jnp.square(differences(x, x)).sum(-1))
    factor = jnp.linalg.cholesky(kernel + p[2] * jnp.eye(len(x)))
    weights = jax.scipy.linalg.cho_solve((factor, True), d[1])
    return 0.5 * (d[1] * weights).sum() + jnp.log(jnp.diagonal(factor)).sum()


def n_body(p: Arrays, d: Arrays) -> Array:
    distance = jnp.sqrt(jnp.square(differences(p[0], p[0])).sum(-1) + 0.01)
    return -0.5 * (d[0][:, None] * d[0] / distance).sum()


def sinkhorn(p: Arrays, d: Arrays) -> Array:
    blur, log_weight = 0.05, -math.log(700)
    cost = jnp.square(differences(p[0], d[0])).sum(-1)
    f, g = jnp.zeros((700, 1)), jnp.zeros((1, 700))
    for _ in range(50):
        f = -blur * logsumexp((g - cost) / blur + log_weight, 1, keepdims=True)
        g = -blur * logsumexp((f - cost) / blur + log_weight, 0, keepdims=True)
    return f.mean() + g.mean()


def k_means(p: Arrays, d: Arrays) -> Array:
    return jnp.square(differences(d[0], p[0])).sum(-1).min(1).sum()


def gmm(p: Arrays, d: Arrays) -> Array:
    z = differences(d[0], p[0]) / jnp.exp(p[1])
    component = (-0.5 * z * z - p[1] - HALF_LOG_TWO_PI).sum(-1)
    return logsumexp(component + jax.nn.log_softmax(p[2]), 1).sum()


def wave_step(state: tuple[Array, Array], speed_squared: Array) -> tuple[Array, Array]:
    before, u = state
    padded = jnp.pad(u, 1)
    around = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]
    return u, 2 * u - before + speed_squared * (around - 4 * u)


def wave_loop(p: Arrays, d: Arrays) -> Array:
    """With fori_loop, since nobody would give jit a Python loop of 500 steps."""
    state = jax.lax.fori_loop(0, WAVE_STEPS, lambda _, s: wave_step(s, p[0]), (d[0], d[0]))
    return jnp.square(state[1]).mean()


def factor_model(p: Arrays, d: Arrays) -> Array:
    return dist.NegativeBinomialLogits(p[2], p[0] @ p[1]).log_prob(d[0]).sum()


def mixture(p: Arrays, d: Arrays) -> Array:
    choice = dist.Categorical(logits=p[0])
    return dist.MixtureSameFamily(choice, dist.Normal(p[1], p[2])).log_prob(d[0]).sum()


def zero_inflated(p: Arrays, d: Arrays) -> Array:
    base = dist.NegativeBinomialLogits(p[0], p[1])
    return dist.ZeroInflatedDistribution(base, gate=p[2]).log_prob(d[0]).sum()


def transformed(p: Arrays, d: Arrays) -> Array:
    steps = [dist.transforms.AffineTransform(p[1], p[2]), dist.transforms.ExpTransform()]
    return dist.TransformedDistribution(dist.StudentT(p[0], 0.0, 1.0), steps).log_prob(d[0]).sum()


def saved_bytes(loss: Loss, parameters: Arrays, data: Arrays) -> int:
    """The results of the traced pullback that are not inputs. Nothing is computed."""
    pullback = jax.make_jaxpr(lambda p, d: jax.vjp(lambda q: loss(q, d), p)[1])
    traced = pullback(parameters, data).jaxpr
    held = {id(v): v.aval for v in traced.outvars if all(v is not x for x in traced.invars)}
    return sum(aval.size * aval.dtype.itemsize for aval in held.values())


def main(request: str) -> None:
    name = request.removeprefix("jit/")
    jax.config.update("jax_enable_x64", True)
    parameters, data = ([jnp.array(each) for each in group] for group in INPUTS[name]())
    loss: Loss = globals()[name]
    compiled = jax.jit(jax.value_and_grad(loss)).lower(parameters, data).compile()

    def step() -> Any:
        return jax.block_until_ready(compiled(parameters, data))

    measure(step, saved_bytes=saved_bytes(loss, parameters, data))


if __name__ == "__main__":
    main(sys.argv[1])
