"""The models of other_models.hpp in JAX and NumPyro. Usage: jax_models_peer.py NAME/SIZE..."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.nn import sigmoid
from jax_loops_peer import Program, indices, main, scans
from jax_programs_peer import Arrays
from programs_harness import Inputs, counts, noise, scalars, uniform


def normal_prior(x: Array, scale: float | Array = 1) -> Array:
    return dist.Normal(0, scale).log_prob(x).sum()


def scale_prior(log_scale: Array) -> Array:
    return (dist.HalfNormal(1).log_prob(jnp.exp(log_scale)) + log_scale).sum()


def item_response_inputs(people: int) -> Inputs:
    parameters = [noise((people,), 1), noise((30,), 2), noise((30,), 3, 0.3), *scalars(0.2, -0.1)]
    return parameters, [counts((people, 30), 4, 2)]


def item_response(p: Arrays, d: Arrays) -> Array:
    ability, difficulty, discrimination = p[0], p[1], jnp.exp(p[2])
    prior = normal_prior(ability) + normal_prior(p[3], 5) + scale_prior(p[4])
    prior += dist.Normal(p[3], jnp.exp(p[4])).log_prob(difficulty).sum()
    prior += dist.LogNormal(0, 0.5).log_prob(discrimination).sum() + p[2].sum()
    logits = discrimination * (ability[:, None] - difficulty)
    return prior + dist.Bernoulli(logits=logits).log_prob(d[0]).sum()


def poisson_glm_inputs(rows: int) -> Inputs:
    effects = [noise((4,), 1, 0.2), noise((60,), 2), noise((12,), 3)]
    groups = [indices(rows, 6, 60), indices(rows, 7, 12)]
    data = [noise((rows, 4), 5), *groups, 1 + uniform((rows,), 8), counts((rows,), 9, 8)]
    return [*scalars(0.5), *effects, noise((2,), 4, 0.2) - 1], data


def poisson_glm(p: Arrays, d: Arrays) -> Array:
    scales = jnp.exp(p[4])
    sites, months = scales[0] * p[2], scales[1] * p[3]
    prior = normal_prior(p[0], 5) + sum(map(normal_prior, p[1:4])) + scale_prior(p[4])
    log_rate = p[0] + d[0] @ p[1] + sites[d[1]] + months[d[2]] + jnp.log(d[3])
    return prior + dist.Poisson(jnp.exp(log_rate)).log_prob(d[4]).sum()


def ordered_logistic_inputs(rows: int) -> Inputs:
    parameters = [noise((6,), 1, 0.4), noise((1,), 2, 0.1) - 1.5, noise((3,), 3, 0.2)]
    return parameters, [noise((rows, 6), 4), indices(rows, 5, 5)]


def ordered_logistic(p: Arrays, d: Arrays) -> Array:
    cutpoints = jnp.cumsum(jnp.concatenate([p[1], jnp.exp(p[2])]))
    prior = normal_prior(p[0], 2.5) + normal_prior(cutpoints, 5) + p[2].sum()
    return prior + dist.OrderedLogistic(d[0] @ p[0], cutpoints).log_prob(d[1]).sum()


def robust_regression_inputs(rows: int) -> Inputs:
    parameters = [*scalars(0.2), noise((5,), 1, 0.5), noise((20,), 2, 0.3), *scalars(-0.7, 1.5)]
    return parameters, [noise((rows, 5), 3), indices(rows, 4, 20), noise((rows,), 5, 2)]


def robust_regression(p: Arrays, d: Arrays) -> Array:
    scales, df = jnp.exp(p[2]), jnp.exp(p[4])
    prior = normal_prior(p[0], 5) + normal_prior(p[1], 2.5) + scale_prior(p[3])
    prior += normal_prior(p[2], jnp.exp(p[3])) + dist.Gamma(2.0, 0.1).log_prob(df) + p[4]
    # NumPyro's StudentT would broadcast df, and take its log-gammas for every row.
    return prior + jax.scipy.stats.t.logpdf(d[2], df, p[0] + d[0] @ p[1], scales[d[1]]).sum()


def autoregression_inputs(steps: int) -> Inputs:
    return [*scalars(0.1), noise((5,), 1, 0.2), *scalars(0.1)], [noise((steps,), 2)]


def autoregression(p: Arrays, d: Arrays) -> Array:
    order = len(p[1])
    mean = p[0] + sum(p[1][lag - 1] * d[0][order - lag : -lag] for lag in range(1, order + 1))
    prior = normal_prior(p[0], 10) + normal_prior(p[1]) + scale_prior(p[2])
    return prior + dist.Normal(mean, jnp.exp(p[2])).log_prob(d[0][order:]).sum()


def stochastic_volatility_inputs(steps: int) -> Inputs:
    return [*scalars(-0.5, 1.5, -1.2), noise((steps,), 1)], [noise((steps,), 2)]


def stochastic_volatility(p: Arrays, d: Arrays, unroll: int) -> Array:
    persistence, shocks = jnp.tanh(p[1]), jnp.exp(p[2]) * p[3]
    slack = 1 - persistence**2
    first = shocks[0] / jnp.sqrt(slack)
    _, rest = jax.lax.scan(
        lambda level, shock: (persistence * level + shock,) * 2, first, shocks[1:], unroll=unroll
    )
    log_variance = p[0] + jnp.concatenate([first[None], rest])
    prior = dist.Cauchy(0, 10).log_prob(p[0]) + jnp.log(slack)
    prior += scale_prior(p[2]) + normal_prior(p[3])
    return prior + dist.Normal(0, jnp.exp(log_variance / 2)).log_prob(d[0]).sum()


def local_level_inputs(steps: int) -> Inputs:
    return scalars(-1.0, -0.2), [np.cumsum(noise((steps,), 1, 0.3)) + noise((steps,), 2)]


def local_level(p: Arrays, d: Arrays, unroll: int) -> Array:
    drift, error = jnp.exp(2 * p[0]), jnp.exp(2 * p[1])

    def step(state: tuple[Array, Array], y: Array) -> tuple[tuple[Array, Array], Array]:
        mean, variance = state[0], state[1] + drift
        total = variance + error
        gain = variance / total
        term = dist.Normal(mean, jnp.sqrt(total)).log_prob(y)
        return (mean + gain * (y - mean), (1 - gain) * variance), term

    _, terms = jax.lax.scan(step, (0.0, 10.0), d[0], unroll=unroll)
    return scale_prior(p[0]) + scale_prior(p[1]) + terms.sum()


def recurrent_network_inputs(steps: int) -> Inputs:
    weights = [noise((3, 8), 1, 0.5), noise((8, 8), 2, 0.3), noise((8,), 3, 0.1)]
    parameters = [*weights, noise((8,), 4, 0.5), *scalars(-0.1)]
    return parameters, [noise((steps, 3), 5), noise((steps,), 6)]


def recurrent_network(p: Arrays, d: Arrays, unroll: int) -> Array:
    def step(hidden: Array, drive: Array) -> tuple[Array, Array]:
        hidden = jnp.tanh(p[1] @ hidden + drive)
        return hidden, hidden

    _, states = jax.lax.scan(step, jnp.zeros_like(p[2]), d[0] @ p[0] + p[2], unroll=unroll)
    prior = sum(map(normal_prior, p[:4])) + scale_prior(p[4])
    return prior + dist.Normal(states @ p[3], jnp.exp(p[4])).log_prob(d[1]).sum()


def capture_recapture_inputs(animals: int) -> Inputs:
    caught = np.floor(uniform((12, animals), 3) + 0.3)
    parameters = [1 + noise((11,), 1, 0.3), noise((11,), 2, 0.3), *scalars(0.3)]
    return parameters, [caught, np.cumsum(caught, 0) > 0, noise((animals,), 4)]


def capture_recapture(p: Arrays, d: Arrays, unroll: int) -> Array:
    def step(alive: Array, occasion: Arrays) -> tuple[Array, Array]:
        survival, detection, is_marked, caught = occasion
        survives = alive * sigmoid(survival + p[2] * d[2])
        seen = survives * sigmoid(detection)
        term = jnp.where(is_marked, dist.Bernoulli(seen).log_prob(caught), 0).sum()
        return jnp.where(is_marked & (caught == 0), (survives - seen) / (1 - seen), 1), term

    occasions = [p[0], p[1], d[1][:-1], d[0][1:]]
    _, terms = jax.lax.scan(step, jnp.ones_like(d[2]), occasions, unroll=unroll)
    return normal_prior(p[0], 1.5) + normal_prior(p[1], 1.5) + normal_prior(p[2]) + terms.sum()


def lotka_volterra_inputs(rows: int) -> Inputs:
    parameters = [noise((4,), 1, 0.2) - 0.3, noise((2,), 2, 0.5), noise((2,), 3, 0.1) - 0.7]
    return parameters, [0.5 + uniform((rows, 2), 4)]


def lotka_volterra(p: Arrays, d: Arrays, pack: Callable[[Arrays], Any]) -> Array:
    """`pack` makes a state of two scalars: an array, or a tuple."""
    alpha, beta, gamma, delta = jnp.exp(p[0])
    h = 0.2

    def slope(z: Any) -> Any:
        return pack([(alpha - beta * z[1]) * z[0], (delta * z[0] - gamma) * z[1]])

    def moved(z: Any, time: float, k: Any) -> Any:
        return jax.tree.map(lambda a, b: a + time * b, z, k)

    def step(z: Any, _: None) -> tuple[Any, Array]:
        k1 = slope(z)
        k2 = slope(moved(z, h / 2, k1))
        k3 = slope(moved(z, h / 2, k2))
        k4 = slope(moved(z, h, k3))
        z = moved(z, h / 6, jax.tree.map(lambda a, b, c, e: a + 2 * b + 2 * c + e, k1, k2, k3, k4))
        return z, jnp.asarray(z)

    _, path = jax.lax.scan(step, pack(list(jnp.exp(p[1]))), length=2 * len(d[0]))
    prior = normal_prior(p[0]) + normal_prior(p[1]) + scale_prior(p[2])
    return prior + dist.LogNormal(jnp.log(path[1::2]), jnp.exp(p[2])).log_prob(d[0]).sum()


MODELS: dict[str, Program] = {
    "item_response": (item_response_inputs, {"library": item_response}),
    "poisson_glm": (poisson_glm_inputs, {"library": poisson_glm}),
    "ordered_logistic": (ordered_logistic_inputs, {"library": ordered_logistic}),
    "robust_regression": (robust_regression_inputs, {"library": robust_regression}),
    "autoregression": (autoregression_inputs, {"library": autoregression}),
    "stochastic_volatility": (stochastic_volatility_inputs, scans(stochastic_volatility)),
    "local_level": (local_level_inputs, scans(local_level)),
    "recurrent_network": (recurrent_network_inputs, scans(recurrent_network)),
    "capture_recapture": (capture_recapture_inputs, scans(capture_recapture, unroll=11)),
    "lotka_volterra": (
        lotka_volterra_inputs,
        {
            "scan": partial(lotka_volterra, pack=jnp.stack),
            "scan of scalars": partial(lotka_volterra, pack=tuple),
        },
    ),
}

if __name__ == "__main__":
    main(MODELS)
