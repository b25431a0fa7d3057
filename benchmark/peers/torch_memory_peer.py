"""The bytes that PyTorch and Pyro save for the backward pass, and their peaks."""

import functools
import gc
import weakref
from collections.abc import Callable
from typing import Any

import harness
import memory_harness
import pyro.distributions as dist
import torch
from memory_harness import DRAWS, SHAPE, SOLVES
from torch_peer import SOLVERS

# A function of nothing, and the variables that it is differentiated in.
Problem = tuple[Callable[[], Any], tuple[Any, ...]]


def variable(value: Any) -> Any:
    return torch.tensor(value).requires_grad_()


def solve_problem(name: str, count: int, has_constant_matrix: bool = False) -> Problem:
    a, b = map(variable, memory_harness.solve_inputs(name, count))
    a.requires_grad_(not has_constant_matrix)
    if name == "cholesky_solve":  # The matrix is a triangle already, so it needs no copy.
        return lambda: torch.cholesky_solve(b, a), (a, b)
    return lambda: SOLVERS[name](a, b), (a, b)


def multivariate_normal() -> Problem:
    *parameters, data = memory_harness.multivariate_normal_inputs()
    (factor, loc), points = map(variable, parameters), torch.tensor(data)
    return (
        lambda: dist.MultivariateNormal(loc, scale_tril=factor).log_prob(points).sum(),
        (factor, loc),
    )


def masked(family: Any, parameters: tuple[float, ...], data: Any, mask: Any) -> Problem:
    leaves = tuple(map(variable, parameters))
    return lambda: family(*leaves).mask(mask).log_prob(data).sum(), leaves


@functools.cache
def saved_cases() -> dict[str, Callable[[], Any]]:
    x, y = (torch.randn(SHAPE).requires_grad_() for _ in range(2))
    constant, positive, mask = torch.randn(SHAPE), torch.rand(SHAPE) + 0.1, torch.rand(SHAPE) < 0.5
    unary = ("sum", "mean", "exp", "sigmoid", "tanh", "relu", "abs", "diagonal")
    along_rows = ("cumsum", "logsumexp", "log_softmax", "amax")
    return {
        **{name: functools.partial(getattr(torch, name), x) for name in unary},
        **{name: functools.partial(getattr(torch, name), x, -1) for name in along_rows},
        "chunk": lambda: x.chunk(4),
        "add": lambda: x + y,
        "cat": lambda: torch.cat([x, y]),
        "transpose": lambda: x.T,
        "reshape": lambda: x.reshape(-1),
        "expand": lambda: x.expand(2, -1, -1),
        "slice": lambda: x[:, :400:2],
        "mul_by_constant": lambda: x * constant,
        "mul": lambda: x * y,
        "div": lambda: x / y,
        "clamp": lambda: x.clamp(-1, 1),
        "where": lambda: torch.where(mask, x, y),
        "maximum": lambda: torch.maximum(x, y),
        "sort": lambda: x.sort(-1).values,
        "square_of_ten_rows": lambda: x[:10].square(),
        "matmul_by_constant": lambda: x @ torch.eye(500),
        "ten_fused": lambda: -(x * 1.5 + 0.5).tanh().square().exp().log1p().sqrt().sigmoid().sin(),
        "masked_normal": masked(dist.Normal, (0.3, 1.2), constant, mask)[0],
        "masked_student_t": masked(dist.StudentT, (4.0, 0.3, 1.2), constant, mask)[0],
        "masked_gamma": masked(dist.Gamma, (2.0, 1.5), positive, mask)[0],
        "bernoulli_logit": lambda: dist.Bernoulli(logits=x).log_prob(mask.double()).sum(),
        "categorical_logit": lambda: dist.Categorical(logits=x).log_prob(y.argmax(-1)).sum(),
        "multivariate_normal": multivariate_normal()[0],
        **{name: solve_problem(name, 1)[0] for name in SOLVES},
        **{f"{name}_by_constant": solve_problem(name, 1, True)[0] for name in SOLVES},
    }


class Saved:
    """Lives exactly as long as the node of the graph that saved the tensor."""

    def __init__(self, tensor: Any, alive: "weakref.WeakSet[Saved]") -> None:
        self.tensor = tensor.detach()
        alive.add(self)


def saved(name: str) -> None:
    call = saved_cases()[name]
    alive: weakref.WeakSet[Saved] = weakref.WeakSet()
    with torch.autograd.graph.saved_tensors_hooks(lambda t: Saved(t, alive), lambda s: s.tensor):
        graph = call()
    gc.collect()
    storages = [each.tensor.untyped_storage() for each in alive]
    memory_harness.report(sum({each.data_ptr(): each.nbytes() for each in storages}.values()))
    del graph


def peak(name: str, count: int) -> None:
    if name == "categorical_draws":
        probs = torch.full((2, DRAWS), 1 / DRAWS)
        size, _ = memory_harness.resident_peak(lambda: dist.Categorical(probs).sample((DRAWS,)))
        return memory_harness.report(size)
    if name == "masked_normal":
        data = map(torch.tensor, harness.masked_normal_inputs(10**7))
        f, variables = masked(dist.Normal, (0.5, 2.0), *data)
    else:
        f, variables = solve_problem(name, count) if name in SOLVES else multivariate_normal()

    def both_passes() -> Any:
        value = f().sum()
        return value, torch.autograd.grad(value, variables)

    size, (value, gradients) = memory_harness.resident_peak(both_passes)
    memory_harness.report(size, value=value.item(), gradient_sum=gradients[-1].sum().item())


if __name__ == "__main__":
    torch.set_default_dtype(torch.float64)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    torch.autograd.grad((start := variable(1.0)).exp(), start)  # Sets up the engine.
    memory_harness.main(saved, peak)
