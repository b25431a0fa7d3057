"""The bytes that JAX and NumPyro hold in a pullback, and their peaks under jit."""

import functools
from collections.abc import Callable
from typing import Any

import harness
import jax
import jax.numpy as jnp
import jax_peer
import memory_harness
import numpy as np
import numpyro.distributions as dist
from memory_harness import DRAWS, SHAPE, SOLVES

# A program that plans for more than this is not run, and its plan is reported.
MOST_BYTES = 5 << 30

# A function, and its arguments: first the variables, then the constants.
Problem = tuple[Callable[..., Any], tuple[Any, ...], tuple[Any, ...]]


def array(value: Any) -> Any:
    """A copy that JAX owns, so that no buffer of NumPy's is borrowed, or freed later."""
    return jnp.asarray(np.asarray(value)).copy().block_until_ready()


def lu_solve(a: Any, b: Any) -> Any:
    no_swaps = jnp.broadcast_to(jnp.arange(a.shape[-1], dtype=jnp.int32), a.shape[:-1])
    return jax.scipy.linalg.lu_solve((a, no_swaps), b)


def solve_problem(name: str, count: int, has_constant_matrix: bool = False) -> Problem:
    a, b = map(array, memory_harness.solve_inputs(name, count))
    solve = lu_solve if name == "lu_solve" else jax_peer.SOLVERS[name]
    return (lambda b, a: solve(a, b), (b,), (a,)) if has_constant_matrix else (solve, (a, b), ())


def multivariate_normal() -> Problem:
    def f(factor: Any, loc: Any, points: Any) -> Any:
        return dist.MultivariateNormal(loc, scale_tril=factor).log_prob(points).sum()

    factor, loc, points = map(array, memory_harness.multivariate_normal_inputs())
    return f, (factor, loc), (points,)


def masked(family: Any, parameters: tuple[float, ...], data: Any, mask: Any) -> Problem:
    def f(*arguments: Any) -> Any:
        *leaves, data, mask = arguments
        return family(*leaves).mask(mask).log_prob(data).sum()

    return f, tuple(map(array, parameters)), (data, mask)


def ten_operations(x: Any) -> Any:
    h = jnp.exp(jnp.square(jnp.tanh(x * 1.5 + 0.5)))
    return -jnp.sin(jax.nn.sigmoid(jnp.sqrt(jnp.log1p(h))))


@functools.cache
def saved_cases() -> dict[str, Problem]:
    rng = np.random.default_rng(0)
    x, y, constant = (array(rng.standard_normal(SHAPE)) for _ in range(3))
    positive, mask = array(rng.random(SHAPE) + 0.1), array(rng.random(SHAPE) < 0.5)
    unary: dict[str, Callable[[Any], Any]] = {
        **{name: getattr(jnp, name) for name in ("sum", "mean", "exp", "tanh", "abs", "sort")},
        **{name: getattr(jax.nn, name) for name in ("sigmoid", "relu", "log_softmax")},
        "chunk": lambda x: jnp.split(x, 4),
        "cumsum": lambda x: x.cumsum(-1),
        "transpose": jnp.transpose,
        "reshape": jnp.ravel,
        "expand": lambda x: jnp.broadcast_to(x, (2, *SHAPE)),
        "slice": lambda x: jax.lax.slice_in_dim(x, 0, 400, 2, axis=1),
        "diagonal": jnp.diagonal,
        "mul_by_constant": lambda x: x * constant,
        "logsumexp": lambda x: jax.nn.logsumexp(x, -1),
        "clamp": lambda x: jnp.clip(x, -1, 1),
        "amax": lambda x: x.max(-1),
        "square_of_ten_rows": lambda x: jnp.square(x[:10]),
        "matmul_by_constant": lambda x: x @ jnp.eye(500),
        "ten_fused": ten_operations,
        "bernoulli_logit": lambda x: dist.Bernoulli(logits=x).log_prob(mask.astype(float)).sum(),
        "categorical_logit": lambda x: dist.Categorical(logits=x).log_prob(y.argmax(-1)).sum(),
    }
    binary: dict[str, Callable[[Any, Any], Any]] = {
        "add": jnp.add,
        "cat": lambda x, y: jnp.concatenate([x, y]),
        "mul": jnp.multiply,
        "div": jnp.divide,
        "where": lambda x, y: jnp.where(mask, x, y),
        "maximum": jnp.maximum,
    }
    return {
        **{name: (f, (x,), ()) for name, f in unary.items()},
        **{name: (f, (x, y), ()) for name, f in binary.items()},
        "masked_normal": masked(dist.Normal, (0.3, 1.2), constant, mask),
        "masked_student_t": masked(dist.StudentT, (4.0, 0.3, 1.2), constant, mask),
        "masked_gamma": masked(dist.Gamma, (2.0, 1.5), positive, mask),
        "multivariate_normal": multivariate_normal(),
        **{name: solve_problem(name, 1) for name in SOLVES},
        **{f"{name}_by_constant": solve_problem(name, 1, True) for name in SOLVES},
    }


def saved(name: str) -> None:
    f, variables, constants = saved_cases()[name]
    _, pullback = jax.vjp(lambda *leaves: f(*leaves, *constants), *variables)
    arrays = (each for each in jax.tree.leaves(pullback) if isinstance(each, jax.Array))
    memory_harness.report(sum({a.unsafe_buffer_pointer(): a.nbytes for a in arrays}.values()))


def report_peak(f: Callable[..., Any], *arguments: Any) -> None:
    program = jax.jit(f).lower(*arguments).compile()
    plan = program.memory_analysis()
    planned = plan.temp_size_in_bytes + plan.output_size_in_bytes
    if planned > MOST_BYTES:
        return memory_harness.report(planned, is_only_planned=True)
    size, result = memory_harness.resident_peak(lambda: jax.block_until_ready(program(*arguments)))
    if not isinstance(result, tuple):
        return memory_harness.report(size)
    value, gradients = result
    memory_harness.report(size, value=float(value), gradient_sum=float(gradients[-1].sum()))


def peak(name: str, count: int) -> None:
    if name == "categorical_draws":
        arguments = jax.random.key(0), array(np.full((2, DRAWS), 1 / DRAWS))
        return report_peak(lambda key, p: dist.Categorical(p).sample(key, (DRAWS,)), *arguments)
    if name == "masked_normal":
        problem = masked(dist.Normal, (0.5, 2.0), *map(array, harness.masked_normal_inputs(10**7)))
    else:
        problem = solve_problem(name, count) if name in SOLVES else multivariate_normal()
    f, variables, constants = problem
    report_peak(jax.value_and_grad(lambda v, c: f(*v, *c).sum()), variables, constants)


if __name__ == "__main__":
    jax_peer.configure()
    memory_harness.main(saved, peak)
