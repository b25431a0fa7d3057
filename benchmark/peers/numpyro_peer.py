"""NumPyro's first SVI step at a new batch size, on the model of svi_benchmark.cpp."""

import math
import statistics
import time
from typing import Any

import harness
import jax
import jax.numpy as jnp
import jax_peer
import numpyro
from numpyro.distributions import Normal
from numpyro.infer import SVI, Trace_ELBO


def model(x: Any) -> None:
    mean = numpyro.param("mean", jnp.zeros(x.shape[1]))
    with numpyro.plate("rows", len(x)), numpyro.handlers.mask(mask=x.sum(-1) > 0):
        z = numpyro.sample("z", Normal(mean, 5.0).to_event(1))
        numpyro.sample("x", Normal(z, 1.0).to_event(1), obs=x)


def guide(x: Any) -> None:
    mean = numpyro.param("mean", jnp.zeros(x.shape[1]))
    with numpyro.plate("rows", len(x)), numpyro.handlers.mask(mask=x.sum(-1) > 0):
        numpyro.sample("z", Normal((mean + 25 * x) / 26, 5 / math.sqrt(26)).to_event(1))


def batch(rows: int) -> Any:
    return jax.block_until_ready(jnp.array(harness.sines((rows, 200), 0.37, 3)))


def svi_new_batch_size(workload: str, _: int) -> None:
    svi = SVI(model, guide, numpyro.optim.Adam(0.01), Trace_ELBO())
    step, usual = jax.jit(svi.update), batch(256)
    state = svi.init(jax.random.key(1), usual)
    state = step(step(state, usual)[0], usual)[0]

    def first_step(x: Any) -> float:
        start = time.perf_counter()
        jax.block_until_ready(step(state, x))
        return time.perf_counter() - start

    seconds = statistics.median(first_step(batch(33 + i)) for i in range(harness.REPETITIONS))
    last = batch(32)
    after, value = step(state, last)
    loss = jax.jit(jax.grad(lambda p: Trace_ELBO().loss(after.rng_key, p, model, guide, last)))
    gradient_sum = float(loss(svi.get_params(after))["mean"].sum())
    harness.report(workload, "NumPyro", "jit", seconds, float(value), gradient_sum)


if __name__ == "__main__":
    jax_peer.configure()
    harness.main({"svi_new_batch_size": svi_new_batch_size})
