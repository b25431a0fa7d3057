"""JAX under jit. Usage: jax_peer.py WORKLOAD..."""

import math
from collections.abc import Callable
from typing import Any

import harness
import jax
import jax.numpy as jnp
from jax.scipy import linalg, stats
from jax.scipy.special import gammaln

# XLA stops at 256-bit vectors unless told otherwise.
COMPILER_OPTIONS = {"xla_cpu_prefer_vector_width": 512}
POINTS_PER_LOOP = 1_000_000


def measure(workload: str, f: Callable[..., Any], x: Any, *data: Any) -> None:
    """Times f(x, *data) and its gradient in x, both from Python and inside a compiled loop."""
    step = jax.value_and_grad(f)
    calls = max(4, POINTS_PER_LOOP // data[0].size)

    # A loop, as in NumPyro's samplers, saves Python's dispatch and reuses its buffers. The barrier
    # ties the inputs to the last value, or XLA would hoist the work on them out of the loop. It
    # holds only while that value is used afterwards.
    def loop(*inputs: Any) -> Any:
        def body(_: Any, state: Any) -> Any:
            fresh, last = jax.lax.optimization_barrier((inputs, state[0]))
            value, gradient = step(*fresh)
            return value + 1e-300 * last, gradient

        return jax.lax.fori_loop(0, calls, body, (0.0, jax.tree.map(jnp.zeros_like, inputs[0])))

    def run(form: str, program: Callable[..., Any], calls: int) -> None:
        jitted = jax.jit(program, compiler_options=COMPILER_OPTIONS)
        seconds = harness.seconds_per_call(lambda: jax.block_until_ready(jitted(x, *data)))
        value, gradient = jitted(x, *data)
        gradient_sum = sum(float(part.sum()) for part in jax.tree.leaves(gradient))
        harness.report(workload, "JAX", form, seconds / calls, float(value), gradient_sum)

    run(f.__name__, step, 1)
    run(f"{f.__name__}, looped", loop, calls)


def masked_normal(workload: str, n: int) -> None:
    def library(theta: Any, y: Any, observed: Any) -> Any:
        return jnp.where(observed, stats.norm.logpdf(y, theta[0], theta[1]), 0).sum()

    def formula(theta: Any, y: Any, observed: Any) -> Any:
        mu, sigma = theta
        squares = jnp.square(jnp.where(observed, y - mu, 0)).sum()
        return -0.5 * squares / sigma**2 - observed.sum() * jnp.log(sigma * math.sqrt(math.tau))

    def dot(theta: Any, y: Any, observed: Any) -> Any:
        mu, sigma = theta
        weight = observed.astype(y.dtype)
        r = (y - mu) * weight
        return -0.5 * (r @ r) / sigma**2 - weight.sum() * jnp.log(sigma * math.sqrt(math.tau))

    y, observed = map(jnp.array, harness.masked_normal_inputs(n))
    for f in (library, formula, dot):
        measure(workload, f, jnp.array([0.5, 2.0]), y, observed)


def bernoulli_logit(workload: str, n: int) -> None:
    def library(x: Any, k: Any) -> Any:
        return jax.nn.log_sigmoid(jnp.where(k, x, -x)).sum()

    def formula(x: Any, k: Any) -> Any:
        # Unlike maximum and abs, one shared condition gives the right gradient at x = 0.
        positive = x > 0
        tail = jnp.log1p(jnp.exp(jnp.where(positive, -x, x)))
        return (k * x - jnp.where(positive, x, 0) - tail).sum()

    def unguarded(x: Any, k: Any) -> Any:
        """Overflows for large logits, which these inputs do not have."""
        return (k * x - jnp.log(1 + jnp.exp(x))).sum()

    x, k = map(jnp.array, harness.bernoulli_logit_inputs(n))
    for f in (library, formula, unguarded):
        measure(workload, f, x, k)


def student_t(workload: str, n: int) -> None:
    def library(theta: Any, y: Any) -> Any:
        loc, df, scale = theta
        return stats.t.logpdf(y, df, loc, scale).sum()

    def formula(theta: Any, y: Any) -> Any:
        loc, df, scale = theta
        logs = jnp.log(1 + jnp.square(y - loc) * (1 / (df * scale**2))).sum()
        constant = gammaln((df + 1) / 2) - gammaln(df / 2) - jnp.log(scale * jnp.sqrt(df * math.pi))
        return n * constant - (df + 1) / 2 * logs

    loc, y, _ = map(jnp.array, harness.per_point_inputs(n))
    for f in (library, formula):
        measure(workload, f, (loc, jnp.array(4.0), jnp.array(2.0)), y)


def gamma_rates(workload: str, n: int) -> None:
    def library(theta: Any, y: Any) -> Any:
        return stats.gamma.logpdf(y, theta[1], scale=1 / theta[0]).sum()

    def formula(theta: Any, y: Any) -> Any:
        rate, a = theta
        return a * jnp.log(rate).sum() + (a - 1) * jnp.log(y).sum() - rate @ y - n * gammaln(a)

    rate, y, _ = map(jnp.array, harness.per_point_inputs(n))
    for f in (library, formula):
        measure(workload, f, (rate, jnp.array(4.0)), y)


def poisson(workload: str, n: int) -> None:
    def library(rate: Any, k: Any) -> Any:
        return stats.poisson.logpmf(k, rate).sum()

    def formula(rate: Any, k: Any) -> Any:
        return (k * jnp.log(rate) - rate - gammaln(k + 1)).sum()

    rate, _, k = map(jnp.array, harness.per_point_inputs(n))
    for f in (library, formula):
        measure(workload, f, rate, k)


def perceptron(workload: str, _: int) -> None:
    def library(layers: Any, images: Any, labels: Any) -> Any:
        w1, b1, w2, b2 = layers
        logits = jax.nn.relu(images @ w1 + b1) @ w2 + b2
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()

    *layers, images, labels = map(jnp.array, harness.perceptron_inputs())
    measure(workload, library, layers, images, labels)


def mixture_total(logits: Any, roots: Any, distances: Any) -> Any:
    scales = jnp.log(jnp.diagonal(roots, 0, -2, -1)).sum(-1)
    return jax.nn.logsumexp(jax.nn.log_softmax(logits) + scales - 0.5 * distances, -1).sum()


def batched(theta: Any, points: Any) -> Any:
    logits, means, roots = theta
    whitened = (points - means[:, None]) @ jnp.tril(roots).mT
    return mixture_total(logits, roots, jnp.square(whitened).sum(-1).T)


def folded(theta: Any, points: Any) -> Any:
    logits, means, roots = theta
    lower = jnp.tril(roots)
    mapped = (points @ lower.reshape(-1, 64).T).reshape(1000, 100, 64)
    return mixture_total(
        logits, roots, jnp.square(mapped - (lower @ means[..., None])[..., 0]).sum(-1)
    )


def gaussian_mixture(workload: str, _: int) -> None:
    *theta, points = map(jnp.array, harness.gaussian_mixture_inputs())
    for f in (batched, folded):
        measure(workload, f, theta, points)


SOLVERS: dict[str, Callable[[Any, Any], Any]] = {
    "solve": jnp.linalg.solve,
    "solve_triangular": lambda a, b: linalg.solve_triangular(a, b, lower=True),
    "cholesky_solve": lambda a, b: linalg.cho_solve((a, True), b),
    "lu_solve": lambda a, b: linalg.lu_solve((a, jnp.arange(len(a), dtype=jnp.int32)), b),
}
SOLVERS["tiny_cholesky_solves"] = SOLVERS["cholesky_solve"]


def solves(workload: str, count: int) -> None:
    solve = SOLVERS[workload.partition("/")[0]]

    def folded(x: Any, weights: Any) -> Any:
        return (jax.vmap(solve)(x[0], x[1].mT).mT * weights).sum()

    def mapped(x: Any, weights: Any) -> Any:
        return (jax.vmap(jax.vmap(solve, (None, 0)))(*x) * weights).sum()

    a, b, weights = map(jnp.array, harness.solve_inputs(count))
    for f in (folded, mapped):
        measure(workload, f, (a, b), weights)


def configure() -> None:
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)


if __name__ == "__main__":
    configure()
    densities = (masked_normal, bernoulli_logit, student_t, gamma_rates, poisson)
    models = (*densities, perceptron, gaussian_mixture)
    harness.main({f.__name__: f for f in models} | dict.fromkeys(SOLVERS, solves))
