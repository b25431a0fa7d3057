"""The programs of loop_programs.hpp in JAX, in f64. Usage: jax_loops_peer.py NAME/SIZE..."""

import json
import math
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import harness
import jax
import jax.numpy as jnp
import jax_peer
import jax_programs_peer
import numpy as np
import numpyro
from jax import Array
from jax.scipy.special import logsumexp
from jax.scipy.stats import norm
from jax_programs_peer import Arrays, Loss
from programs_harness import Inputs, counts, noise, scalars, seconds_of, uniform

Program = tuple[Callable[[int], Inputs], Mapping[str, Loss]]  # Its inputs, and its forms.

BATCH_SECONDS = 0.01  # A sweep has many sizes.


def indices(count: int, seed: int, limit: int) -> Any:
    return counts((count,), seed, limit).astype(np.int32)


def scans(loss: Callable[..., Array], unroll: int = 8) -> dict[str, Loss]:
    """Unrolling speeds up some short bodies, and slows down others."""
    return {"scan": partial(loss, unroll=1), "scan, unrolled": partial(loss, unroll=unroll)}


def hmm_inputs(states: int) -> Inputs:
    parameters = [noise((states, states), 1), noise((states,), 2), 1 + uniform((states,), 3)]
    return parameters, [noise((500,), 4, 1.5)]


def hmm(p: Arrays, d: Arrays) -> Array:
    log_moves, emissions = jax.nn.log_softmax(p[0], 1), norm.logpdf(d[0][:, None], p[1], p[2])

    def step(forward: Array, emission: Array) -> tuple[Array, None]:
        return logsumexp(forward[:, None] + log_moves, 0) + emission, None

    return logsumexp(jax.lax.scan(step, emissions[0], emissions[1:])[0])


def mixture_inputs(components: int) -> Inputs:
    shape = (components,)
    return [noise(shape, 1), noise(shape, 2), 1 + uniform(shape, 3)], [noise((1700,), 4)]


def mixture_by_component(p: Arrays, d: Arrays) -> Array:
    densities = norm.logpdf(d[0], p[1][:, None], p[2][:, None])
    return logsumexp(jax.nn.log_softmax(p[0])[:, None] + densities, 0).sum()


def topics_inputs(topics: int) -> Inputs:
    parameters = [noise((25, topics), 1), noise((topics, 200), 2)]
    return parameters, [indices(5000, 3, 25), indices(5000, 4, 200)]


def topics(p: Arrays, d: Arrays) -> Array:
    theta, phi = jax.nn.softmax(p[0], 1), jax.nn.softmax(p[1], 1)
    return logsumexp(jnp.log(theta[d[0]]) + jnp.log(phi)[:, d[1]].T, 1).sum()


def topics_by_rows(p: Arrays, d: Arrays) -> Array:
    log_theta, log_phi = jax.nn.log_softmax(p[0], 1), jax.nn.log_softmax(p[1], 1)
    return logsumexp(log_theta[d[0]] + log_phi.T[d[1]], 1).sum()


def covariances_inputs(components: int) -> Inputs:
    means = noise((components, 64), 2, 3.35)
    roots = np.eye(64) + noise((components, 64, 64), 3, 0.02)
    points = means[indices(1000, 4, components)] + noise((1000, 64), 5)
    return [noise((components,), 1), means, roots], [points]


def icar_inputs(nodes: int) -> Inputs:
    return [noise((nodes,), 1)], [indices(nodes * 11 // 4, seed, nodes) for seed in (2, 3)]


def icar(p: Arrays, d: Arrays) -> Array:
    return -0.5 * jnp.square(p[0][d[0]] - p[0][d[1]]).sum()


def arma_inputs(steps: int) -> Inputs:
    return scalars(0.1, 0.6, 0.3, 1.2), [noise((steps + 1,), 1)]


def arma(p: Arrays, d: Arrays, unroll: int) -> Array:
    def step(error: Array, y: tuple[Array, Array]) -> tuple[Array, Array]:
        error = y[1] - (p[0] + p[1] * y[0] + p[2] * error)
        return error, error

    _, errors = jax.lax.scan(step, 0.0, (d[0][:-1], d[0][1:]), unroll=unroll)
    return norm.logpdf(errors, 0, p[3]).sum()


def wave_inputs(side: int) -> Inputs:
    return [0.1 + 0.1 * uniform((side, side), 1)], [noise((side, side), 2)]


PROGRAMS: dict[str, Program] = {
    "hmm": (hmm_inputs, {"scan": hmm}),
    "mixture": (
        mixture_inputs,
        {"library": jax_programs_peer.mixture, "by component": mixture_by_component},
    ),
    "topics": (topics_inputs, {"as written": topics, "by rows": topics_by_rows}),
    "icar": (icar_inputs, {"as written": icar}),
    "arma": (arma_inputs, scans(arma)),
    "wave": (wave_inputs, {"scan": jax_programs_peer.wave_loop}),
    "covariances": (
        covariances_inputs,
        {
            "batched": lambda p, d: jax_peer.batched(p, d[0]),
            "folded": lambda p, d: jax_peer.folded(p, d[0]),
        },
    ),
}


def measure(loss: Loss, inputs: Inputs) -> dict[str, float]:
    """The calls loop inside one program, as in NumPyro's NUTS, and each depends on the last. Their
    count is an argument and the last answer a result, so that one compilation serves for all."""
    parameters, data = ([jnp.array(each) for each in group] for group in inputs)

    def call(_: Array, state: tuple[Arrays, Array, Arrays]) -> tuple[Arrays, Array, Arrays]:
        p = [x + 1e-300 * (g + state[1]) for x, g in zip(state[0], state[2], strict=True)]
        value, gradients = jax.value_and_grad(loss)(p, data)
        return p, value, gradients

    @partial(jax.jit, compiler_options=jax_peer.COMPILER_OPTIONS)
    def loop(p: Arrays, calls: int) -> Any:
        return jax.lax.fori_loop(0, calls, call, (p, 0.0, p))

    def batch(calls: int) -> float:
        return seconds_of(lambda: jax.block_until_ready(loop(parameters, calls)))

    _, value, gradients = loop(parameters, 1)
    calls = 1
    while batch(calls) < BATCH_SECONDS:
        calls *= 2
    return {
        "seconds": min(batch(calls) for _ in range(harness.REPETITIONS)) / calls,
        "value": float(value),
        "gradient_norm": math.hypot(*(np.linalg.norm(np.ravel(each)) for each in gradients)),
    }


def main(programs: Mapping[str, Program]) -> None:
    @cache  # A plain loop in C++ has the same twin as its scan.
    def forms_of(name: str, size: int) -> list[dict[str, Any]]:
        make, forms = programs[name]
        return [{"form": form} | measure(loss, make(size)) for form, loss in forms.items()]

    def report(workload: str, size: int) -> None:
        for figures in forms_of(workload.partition("/")[0], size):
            print(json.dumps(figures), flush=True)

    jax_peer.configure()
    numpyro.enable_validation(False)
    harness.main(dict.fromkeys(programs, report))


if __name__ == "__main__":
    main(PROGRAMS)
