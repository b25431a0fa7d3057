"""PyTorch, eager and compiled. Usage: torch_peer.py WORKLOAD..."""

import functools
import math
from collections.abc import Callable
from typing import Any

import harness
import torch

# The C++ wrapper takes Python out from between the compiled kernels.
COMPILER_OPTIONS = {"cpp_wrapper": True}


def measure(workload: str, f: Callable[..., Any], variables: tuple[Any, ...], *data: Any) -> None:
    """Times f(*variables, *data) and its gradient in the variables."""
    if harness.IS_ON_GPU:  # A default device would slow each of PyTorch's operations.
        variables, data = (tuple(each.cuda() for each in group) for group in (variables, data))
    leaves = [v.detach().requires_grad_() for v in variables]

    def eager() -> Any:
        value = f(*leaves, *data)
        gradients = torch.autograd.grad(value, leaves)
        if harness.IS_ON_GPU:
            torch.cuda.synchronize()
        return gradients, value

    # Compiling the gradient with the value lets the two passes fuse.
    torch.compiler.reset()
    step = torch.func.grad_and_value(f, argnums=tuple(range(len(variables))))
    fused = torch.compile(step, fullgraph=True, dynamic=False, options=COMPILER_OPTIONS)

    def compiled() -> Any:
        return fused(*variables, *data)

    modes = (("PyTorch eager", eager), ("PyTorch compiled", compiled))
    for peer, call in modes[:1] if harness.IS_ON_GPU else modes:
        seconds = harness.seconds_per_call(call)
        gradients, value = call()
        gradient_sum = sum(g.sum().item() for g in gradients)
        harness.report(workload, peer, f.__name__, seconds, value.item(), gradient_sum)


def masked_normal(workload: str, n: int) -> None:
    def library(mu: Any, sigma: Any, y: Any, observed: Any) -> Any:
        normal = torch.distributions.Normal(mu, sigma, validate_args=False)
        return torch.where(observed, normal.log_prob(y), 0).sum()

    def formula(mu: Any, sigma: Any, y: Any, observed: Any) -> Any:
        r = (y - mu) * observed
        constant = torch.log(sigma * math.sqrt(math.tau))
        return -0.5 * (r * r).sum() / sigma**2 - observed.count_nonzero() * constant

    def dot(mu: Any, sigma: Any, y: Any, observed: Any) -> Any:
        weight = observed.to(y.dtype)
        r = (y - mu) * weight
        return -0.5 * (r @ r) / sigma**2 - weight.sum() * torch.log(sigma * math.sqrt(math.tau))

    y, observed = map(torch.tensor, harness.masked_normal_inputs(n))
    for f in (library, formula, dot):
        measure(workload, f, (torch.tensor(0.5), torch.tensor(2.0)), y, observed)


def bernoulli_logit(workload: str, n: int) -> None:
    def library(x: Any, k: Any) -> Any:
        """What distributions.Bernoulli calls, with the sum folded in."""
        return -torch.nn.functional.binary_cross_entropy_with_logits(x, k, reduction="sum")

    def formula(x: Any, k: Any) -> Any:
        return torch.nn.functional.logsigmoid((2 * k - 1) * x).sum()

    def unguarded(x: Any, k: Any) -> Any:
        """Overflows for large logits, which these inputs do not have."""
        return (k * x - torch.log(1 + torch.exp(x))).sum()

    x, k = map(torch.tensor, harness.bernoulli_logit_inputs(n))
    for f in (library, formula, unguarded):
        measure(workload, f, (x,), k.double())


def student_t(workload: str, n: int) -> None:
    def library(loc: Any, df: Any, scale: Any, y: Any) -> Any:
        return torch.distributions.StudentT(df, loc, scale, validate_args=False).log_prob(y).sum()

    def formula(loc: Any, df: Any, scale: Any, y: Any) -> Any:
        logs = torch.log(1 + torch.square(y - loc) * (1 / (df * scale**2))).sum()
        constant = (
            ((df + 1) / 2).lgamma() - (df / 2).lgamma() - (scale * (df * math.pi).sqrt()).log()
        )
        return n * constant - (df + 1) / 2 * logs

    loc, y, _ = map(torch.tensor, harness.per_point_inputs(n))
    for f in (library, formula):
        measure(workload, f, (loc, torch.tensor(4.0), torch.tensor(2.0)), y)


def gamma_rates(workload: str, n: int) -> None:
    def library(rate: Any, a: Any, y: Any) -> Any:
        return torch.distributions.Gamma(a, rate, validate_args=False).log_prob(y).sum()

    def formula(rate: Any, a: Any, y: Any) -> Any:
        return a * rate.log().sum() + (a - 1) * y.log().sum() - (rate * y).sum() - n * a.lgamma()

    rate, y, _ = map(torch.tensor, harness.per_point_inputs(n))
    for f in (library, formula):
        measure(workload, f, (rate, torch.tensor(4.0)), y)


def poisson(workload: str, n: int) -> None:
    def library(rate: Any, k: Any) -> Any:
        return torch.distributions.Poisson(rate, validate_args=False).log_prob(k).sum()

    def formula(rate: Any, k: Any) -> Any:
        return (k * rate.log() - rate - (k + 1).lgamma()).sum()

    rate, _, k = map(torch.tensor, harness.per_point_inputs(n))
    for f in (library, formula):
        measure(workload, f, (rate,), k)


def perceptron(workload: str, _: int) -> None:
    def library(w1: Any, b1: Any, w2: Any, b2: Any, images: Any, labels: Any) -> Any:
        hidden = torch.addmm(b1, images, w1).relu()
        return torch.nn.functional.cross_entropy(torch.addmm(b2, hidden, w2), labels)

    *layers, images, labels = map(torch.tensor, harness.perceptron_inputs())
    measure(workload, library, tuple(layers), images, labels)


def gaussian_mixture(workload: str, _: int) -> None:
    def total(logits: Any, roots: Any, whitened: Any) -> Any:
        scales = roots.diagonal(0, -2, -1).log().sum(-1)
        return (
            (logits.log_softmax(0) + scales - 0.5 * whitened.square().sum(-1)).logsumexp(-1).sum()
        )

    def batched(logits: Any, means: Any, roots: Any, points: Any) -> Any:
        return total(logits, roots, ((points - means[:, None]) @ roots.tril().mT).transpose(0, 1))

    def folded(logits: Any, means: Any, roots: Any, points: Any) -> Any:
        lower = roots.tril()
        mapped = (points @ lower.reshape(-1, 64).T).reshape(1000, 100, 64)
        return total(logits, roots, mapped - (lower @ means[..., None])[..., 0])

    *variables, points = map(torch.tensor, harness.gaussian_mixture_inputs())
    for f in (batched, folded):
        measure(workload, f, tuple(variables), points)


def measure_derivatives(workload: str, form: str, f: Callable[..., Any], *arguments: Any) -> None:
    """Times f, which gives a list of derivatives."""
    torch.compiler.reset()
    fused = torch.compile(f, fullgraph=True, dynamic=False, options=COMPILER_OPTIONS)
    for peer, call in (("PyTorch eager", f), ("PyTorch compiled", fused)):
        seconds = harness.seconds_per_call(functools.partial(call, *arguments))
        found = call(*arguments)
        total = sum(each.sum().item() for each in found)
        harness.report(workload, peer, form, seconds, found[0].square().sum().item(), total)


def tall_jacobian(workload: str, n: int) -> None:
    t = torch.tensor(harness.sines((n,), 0.37, 1)) ** 2
    y = torch.tensor(harness.sines((n,), 1.7, 1))
    jacobian = torch.func.jacfwd(lambda p: [p[0] * torch.exp(-p[1] * t) + p[2] - y])
    measure_derivatives(workload, "jacfwd", jacobian, torch.tensor([1.5, 0.5, -1.0]))


def per_example_gradients(workload: str, n: int) -> None:
    def loss(p: Any, x: Any, y: Any) -> Any:
        return (p[2] @ torch.tanh(p[0] @ x + p[1]) + p[3] - y).square().sum()

    shapes = ((64, 64), (64,), (10, 64), (10,))
    parameters = [torch.tensor(harness.sines(shape, 1.3, 0.05)) for shape in shapes]
    x = torch.tensor(harness.sines((n, 64), 0.37, 1))
    y = torch.tensor(harness.sines((n, 10), 1.7, 1))
    each = torch.func.vmap(torch.func.grad(loss), (None, 0, 0))
    measure_derivatives(workload, "vmap", each, parameters, x, y)


def lu_solve(a: Any, b: Any) -> Any:
    no_swaps = torch.arange(1, a.shape[-1] + 1, dtype=torch.int32, device=a.device)
    return torch.linalg.lu_solve(a, no_swaps.expand(a.shape[:-1]), b)


SOLVERS: dict[str, Callable[[Any, Any], Any]] = {
    "solve": torch.linalg.solve,
    "solve_triangular": lambda a, b: torch.linalg.solve_triangular(a, b, upper=False),
    # Its gradient reads the other triangle too, so that must be zero.
    "cholesky_solve": lambda a, b: torch.cholesky_solve(b, a.tril()),
    "lu_solve": lu_solve,
}
SOLVERS["tiny_cholesky_solves"] = SOLVERS["cholesky_solve"]


def solves(workload: str, count: int) -> None:
    solve = SOLVERS[workload.partition("/")[0]]

    def folded(a: Any, b: Any, weights: Any) -> Any:
        """The right-hand sides of each matrix, as its columns."""
        return (solve(a, b.mT).mT * weights).sum()

    a, b, weights = map(torch.tensor, harness.solve_inputs(count))
    measure(workload, folded, (a, b), weights)


if __name__ == "__main__":
    torch.set_default_dtype(torch.float64)
    torch.set_num_threads(1)
    torch.set_num_interop_threads(1)
    densities = (masked_normal, bernoulli_logit, student_t, gamma_rates, poisson)
    models = (*densities, perceptron, gaussian_mixture, tall_jacobian, per_example_gradients)
    harness.main({f.__name__: f for f in models} | dict.fromkeys(SOLVERS, solves))
