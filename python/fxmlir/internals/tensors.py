"""Tensors, real and fake, and the containers that hold them."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch import nn
from torch.utils import _pytree as pytree

tree_flatten = pytree.tree_flatten
tree_leaves = pytree.tree_leaves
tree_map_only = pytree.tree_map_only
tree_unflatten = pytree.tree_unflatten


def storage_of(tensor: torch.Tensor) -> int:
    """Equal for two live tensors, real or fake, if they share their storage."""
    return tensor.untyped_storage()._cdata


def device_of(tensor: torch.Tensor) -> torch.device:
    """Quicker than the property of a fake tensor."""
    return getattr(tensor, "fake_device", None) or tensor.device


def has_symbolic_layout(tensor: torch.Tensor) -> bool:
    return tensor._has_symbolic_sizes_strides or type(tensor.storage_offset()) is not int


def expression_of(number: torch.SymInt) -> tuple[Any, Callable[[Any], bool]]:
    """The SymPy expression of `number`, and whether a symbol in it is never negative."""
    ranges = number.node.shape_env.var_to_range if number.node.shape_env else {}
    return number.node.expr, lambda symbol: symbol in ranges and bool(ranges[symbol].lower >= 0)


def unbacked_symbols(values: object) -> set[object]:
    """The symbols in `values` that stand for sizes which depend on data."""
    from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

    return set(free_unbacked_symbols(values))


def memory_order(tensor: torch.Tensor) -> tuple[int, ...]:
    """The axes of `tensor`, from the largest stride to the smallest."""
    order, _ = torch._prims_common.compute_elementwise_output_logical_to_physical_perm(tensor)
    return tuple(order)


def has_gradient_hooks(tensor: torch.Tensor) -> bool:
    return bool(tensor._backward_hooks)


def is_batch_of_gradients(tensor: torch.Tensor) -> bool:
    """Such a tensor comes from `is_grads_batched`, and has no memory of its own."""
    return torch._C._functorch.is_legacy_batchedtensor(tensor)


def with_tensors(
    module: nn.Module, tensors: dict[str, torch.Tensor]
) -> AbstractContextManager[None]:
    """Replaces some parameters and buffers of `module` for a while."""
    return torch.nn.utils.stateless._reparametrize_module(module, tensors, tie_weights=True)


def is_fake(value: object) -> bool:
    return isinstance(value, torch._subclasses.FakeTensor)


def faked(mode: Any, tensor: torch.Tensor) -> torch.Tensor:
    return tensor if is_fake(tensor) else mode.from_tensor(tensor, static_shapes=True)


@contextmanager
def fake_mode_for(values: object) -> Iterator[Any]:
    """Enters the fake tensor mode of `values`, or else a new one, and lets it take real tensors."""
    from torch._subclasses import FakeTensorMode
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    fakes = [leaf for leaf in tree_leaves(values) if is_fake(leaf)]
    active = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE)
    mode: Any = fakes[0].fake_mode if fakes else active or FakeTensorMode(shape_env=ShapeEnv())
    before, mode.allow_non_fake_inputs = mode.allow_non_fake_inputs, True
    try:
        with mode, mode.shape_env.ignore_fresh_unbacked_symbols():
            yield mode
    finally:
        mode.allow_non_fake_inputs = before
