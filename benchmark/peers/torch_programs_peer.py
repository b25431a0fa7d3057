"""The programs of whole_programs.hpp in PyTorch and Pyro. Usage: (eager|compiled)/NAME..."""

import math
import weakref
from collections.abc import Callable

import harness
import memory_harness
import pyro.distributions as dist
import torch
import torch.nn.functional as F
from programs_harness import HALF_LOG_TWO_PI, INPUTS, WAVE_STEPS, measure
from torch import Tensor

Tensors = list[Tensor]
Loss = Callable[[Tensors, Tensors], Tensor]


def chain(p: Tensors, d: Tensors) -> Tensor:
    inner = (p[0] * 1.5 + 0.5).tanh().square().exp().log1p()
    return (-inner.sqrt().sigmoid().sin()).sum()


def gaussian(p: Tensors, d: Tensors) -> Tensor:
    z = (d[0] - p[0]) / p[1]
    return (-0.5 * z * z - p[1].log() - HALF_LOG_TWO_PI).sum()


def layer_norm(x: Tensor, gain: Tensor, shift: Tensor) -> Tensor:
    centred = x - x.mean(-1, keepdim=True)
    variance = (centred * centred).mean(-1, keepdim=True)
    return centred / (variance + 1e-5).sqrt() * gain + shift


def mlp(p: Tensors, d: Tensors) -> Tensor:
    h = d[0]
    for i in range(0, len(p), 4):
        h = F.gelu(layer_norm(h @ p[i] + p[i + 1], p[i + 2], p[i + 3]))
    return (h * h).mean()


def attention(p: Tensors, d: Tensors) -> Tensor:
    scores = p[0] @ p[1].mT / 8
    mixed = scores.softmax(-1) @ p[2]
    return (mixed * mixed).sum()


def cross_entropy(p: Tensors, d: Tensors) -> Tensor:
    logits = p[0] @ p[1]
    return -logits.log_softmax(-1).gather(1, d[0]).mean()


def lstm(p: Tensors, d: Tensors) -> Tensor:
    h = c = p[0].new_zeros(64, 128)
    total = p[0].new_zeros(())
    for x in d[0]:
        gates = (x @ p[0] + h @ p[1] + p[2]).chunk(4, 1)
        c = gates[1].sigmoid() * c + gates[0].sigmoid() * gates[2].tanh()
        h = gates[3].sigmoid() * c.tanh()
        total = total + (h * h).mean()
    return total


def differences(x: Tensor, y: Tensor) -> Tensor:
    return x[:, None] - y[None]


def gp(p: Tensors, d: Tensors) -> Tensor:
    x = d[0] / p[0]
    kernel = p[1] * (-0.5 * differences(x, x).square().sum(-1)).exp()
    factor = torch.linalg.cholesky(kernel + p[2] * torch.eye(len(x), device=x.device))
    return 0.5 * (d[1] * torch.cholesky_solve(d[1], factor)).sum() + factor.diagonal().log().sum()


def n_body(p: Tensors, d: Tensors) -> Tensor:
    distance = (differences(p[0], p[0]).square().sum(-1) + 0.01).sqrt()
    return -0.5 * (d[0][:, None] * d[0] / distance).sum()


def sinkhorn(p: Tensors, d: Tensors) -> Tensor:
    blur, log_weight = 0.05, -math.log(700)
    cost = differences(p[0], d[0]).square().sum(-1)
    f, g = cost.new_zeros(700, 1), cost.new_zeros(1, 700)
    for _ in range(50):
        f = -blur * ((g - cost) / blur + log_weight).logsumexp(1, keepdim=True)
        g = -blur * ((f - cost) / blur + log_weight).logsumexp(0, keepdim=True)
    return f.mean() + g.mean()


def k_means(p: Tensors, d: Tensors) -> Tensor:
    return differences(d[0], p[0]).square().sum(-1).amin(1).sum()


def gmm(p: Tensors, d: Tensors) -> Tensor:
    z = differences(d[0], p[0]) / p[1].exp()
    component = (-0.5 * z * z - p[1] - HALF_LOG_TWO_PI).sum(-1)
    return (component + p[2].log_softmax(0)).logsumexp(1).sum()


def wave_loop(p: Tensors, d: Tensors) -> Tensor:
    before = u = d[0]
    for _ in range(WAVE_STEPS):
        padded = F.pad(u, (1, 1, 1, 1))
        around = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]
        before, u = u, 2 * u - before + p[0] * (around - 4 * u)
    return u.square().mean()


def factor_model(p: Tensors, d: Tensors) -> Tensor:
    return dist.NegativeBinomial(p[2], logits=p[0] @ p[1]).log_prob(d[0]).sum()


def mixture(p: Tensors, d: Tensors) -> Tensor:
    choice = dist.Categorical(logits=p[0])
    return dist.MixtureSameFamily(choice, dist.Normal(p[1], p[2])).log_prob(d[0]).sum()


def zero_inflated(p: Tensors, d: Tensors) -> Tensor:
    base = dist.NegativeBinomial(p[0], logits=p[1])
    return dist.ZeroInflatedDistribution(base, gate=p[2]).log_prob(d[0]).sum()


def transformed(p: Tensors, d: Tensors) -> Tensor:
    steps = [dist.transforms.AffineTransform(p[1], p[2]), dist.transforms.ExpTransform()]
    return dist.TransformedDistribution(dist.StudentT(p[0], 0.0, 1.0), steps).log_prob(d[0]).sum()


def saved_bytes(loss: Loss, parameters: Tensors, data: Tensors) -> int:
    """The distinct storage that the graph holds after the forward pass, apart from the inputs."""
    held: list[weakref.ref[Tensor]] = []

    def pack(tensor: Tensor) -> Tensor:
        kept = tensor.detach()
        held.append(weakref.ref(kept))
        return kept

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda kept: kept):
        value = loss(parameters, data)
    alive = [tensor.untyped_storage() for each in held if (tensor := each()) is not None]
    given = {tensor.untyped_storage().data_ptr() for tensor in parameters + data}
    del value
    sizes = {each.data_ptr(): each.nbytes() for each in alive if each.data_ptr() not in given}
    return sum(sizes.values())


def measure_on_gpu(step: Callable[[], tuple[Tensor, tuple[Tensor, ...]]]) -> None:
    """The peak is the allocator's, since the device has no resident size."""

    def finished_step() -> None:
        step()
        torch.cuda.synchronize()

    seconds = harness.seconds_per_call(finished_step)
    torch.cuda.reset_peak_memory_stats()
    inputs = torch.cuda.memory_allocated()
    value, gradients = step()
    peak = torch.cuda.max_memory_allocated() - inputs
    norm = math.hypot(*(each.norm().item() for each in gradients))
    memory_harness.report(peak, seconds=seconds, value=value.item(), gradient_norm=norm)


def main(request: str) -> None:
    form, name = request.split("/")
    device = "cuda" if harness.IS_ON_GPU else "cpu"
    parameters, data = ([torch.tensor(x, device=device) for x in group] for group in INPUTS[name]())
    for tensor in parameters:
        tensor.requires_grad_()
    loss: Loss = globals()[name]
    function = torch.compile(loss) if form == "compiled" else loss

    def step() -> tuple[Tensor, tuple[Tensor, ...]]:
        value = function(parameters, data)
        return value.detach(), torch.autograd.grad(value, parameters)

    if harness.IS_ON_GPU:
        return measure_on_gpu(step)
    more = {"saved_bytes": saved_bytes(loss, parameters, data)} if form == "eager" else {}
    return measure(step, **more)


if __name__ == "__main__":
    torch.set_default_dtype(torch.float64)
    torch.set_num_threads(1)
    dist.enable_validation(False)
    for each_request in harness.requests():
        main(each_request)
