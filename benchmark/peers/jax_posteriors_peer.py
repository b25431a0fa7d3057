"""The eight posteriors in JAX, without constant terms. Usage: jax_posteriors_peer.py MODEL..."""

from typing import Any

import harness
import jax
import jax.numpy as jnp
import posterior_data
from jax.nn import log_sigmoid, sigmoid
from jax.scipy import stats
from jax.scipy.special import logsumexp
from jax_peer import COMPILER_OPTIONS

Data = dict[str, Any]
normal = stats.norm.logpdf


def unit_jacobian(u: Any) -> Any:
    return jnp.sum(log_sigmoid(u) + log_sigmoid(-u))


def eight_schools(u: Any, d: Data) -> Any:
    tau = jnp.exp(u[9])
    prior = normal(u[:8]).sum() + normal(u[8], 0, 5) + stats.cauchy.logpdf(tau, 0, 5) + u[9]
    return prior + normal(d["y"], u[8] + tau * u[:8], d["sigma"]).sum()


def gp_regr(u: Any, d: Data) -> Any:
    rho, alpha, sigma = jnp.exp(u)
    k = alpha**2 * jnp.exp(-0.5 * ((d["x"][:, None] - d["x"]) / rho) ** 2) + sigma * jnp.eye(11)
    prior = stats.gamma.logpdf(rho, 25, scale=0.25) + normal(alpha, 0, 2) + normal(sigma) + u.sum()
    return prior + stats.multivariate_normal.logpdf(d["y"], jnp.zeros(11), k)


def garch11(u: Any, d: Data) -> Any:
    a0, a1, b1 = jnp.exp(u[1]), sigmoid(u[2]), sigmoid(-u[2]) * sigmoid(u[3])
    first = jnp.array([0.25])
    _, rest = jax.lax.scan(
        lambda v, e: (a0 + a1 * e * e + b1 * v,) * 2, first[0], d["y"][:-1] - u[0]
    )
    prior = u[1] + unit_jacobian(u[2:]) + log_sigmoid(-u[2])
    return prior + normal(d["y"], u[0], jnp.sqrt(jnp.concatenate([first, rest]))).sum()


def hmm(u: Any, d: Data) -> Any:
    moves = jnp.stack([log_sigmoid(u[:2]), log_sigmoid(-u[:2])], 1)
    mu = jnp.cumsum(jnp.exp(u[2:]))
    seen = normal(d["y"][:, None], mu)
    g, _ = jax.lax.scan(
        lambda g, e: (logsumexp(g[:, None] + moves, 0) + e, None), seen[0], seen[1:]
    )
    return normal(mu[0], 3) + normal(mu[1], 10) + unit_jacobian(u[:2]) + u[2:].sum() + logsumexp(g)


def diamonds(u: Any, d: Data) -> Any:
    s = jnp.exp(u[25])
    prior = normal(u[:24]).sum() + stats.t.logpdf(u[24], 3, 8, 10) + stats.t.logpdf(s, 3, 0, 10)
    return prior + u[25] + normal(d["y"], u[24] + d["X"] @ u[:24], s).sum()


def gauss_mix(u: Any, d: Data) -> Any:
    mu, s = jnp.array([u[0], u[0] + jnp.exp(u[1])]), jnp.exp(u[2:4])
    prior = normal(mu, 0, 2).sum() + normal(s, 0, 2).sum() + u[1:4].sum() + 5 * unit_jacobian(u[4])
    first = log_sigmoid(u[4]) + normal(d["y"], mu[0], s[0])
    return prior + jnp.logaddexp(first, log_sigmoid(-u[4]) + normal(d["y"], mu[1], s[1])).sum()


def wells(u: Any, d: Data) -> Any:
    return log_sigmoid((2 * d["switched"] - 1) * (u[0] + d["X"] @ u[1:])).sum()


def radon(u: Any, d: Data) -> Any:
    z, s = u[:386], jnp.exp(u[389:])
    mean = (u[388] + s[0] * z)[d["county_idx"] - 1] + d["X"] @ u[386:388]
    prior = normal(z).sum() + normal(u[386:389], 0, 10).sum() + normal(s).sum() + u[389:].sum()
    return prior + normal(d["log_radon"], mean, s[1]).sum()


def measure(name: str, _: int) -> None:
    """The calls loop inside one program, as in NumPyro's NUTS. Each depends on the last."""
    data, u, calls = posterior_data.load(name), jnp.array(posterior_data.point(name)), 200
    f = jax.value_and_grad(lambda x: globals()[name](x, data))

    def step(_: Any, x: Any) -> Any:
        value, gradient = f(x)
        return x + 1e-300 * (gradient + value)

    loop = jax.jit(
        lambda x: jax.lax.fori_loop(0, calls, step, x), compiler_options=COMPILER_OPTIONS
    )
    seconds = harness.seconds_per_call(lambda: loop(u).block_until_ready()) / calls
    value, gradient = f(u)
    harness.report(name, "JAX", "looped", seconds, float(value), float(gradient.sum()))


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    harness.main(dict.fromkeys(posterior_data.MODELS, measure))
