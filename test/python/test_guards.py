"""The replay of Dynamo's guards passes only where Dynamo's own check does."""

import copy
import gc
import math
import types
import weakref
from contextlib import contextmanager
from unittest import mock

import pytest
import torch
from torch import nn
from torch._dynamo.eval_frame import _debug_get_cache_entry_list

import fxmlir
from fxmlir.internals import guards
from harness import explained

SHIFT = 1


def shifted(x, by=2, *, twice=False):
    return x + by + SHIFT + twice


class Block(nn.Module):
    gain = 2

    def __init__(self, settings):
        super().__init__()
        self.linear, self.norm, self.settings = nn.Linear(4, 4), nn.LayerNorm(4), settings
        self.offset = nn.Buffer(torch.randn(4))
        self.axes, self.order, self.zero = (0, 1), [1, 0], 0.0

    def forward(self, x):
        x = self.norm(self.linear(x)) * self.gain * self.settings.scale + self.offset
        x = x.permute(self.axes).permute(self.order).t() + math.copysign(1, self.zero)
        return x.sin() if self.training or hasattr(self, "extra") else shifted(x)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        settings = types.SimpleNamespace(scale=3)
        self.blocks = nn.Sequential(*(Block(settings) for _ in range(4)))
        self.blocks[0].register_forward_hook(lambda module, args, result: result + 1)
        self.blocks[2].linear.weight = self.blocks[1].linear.weight

    def forward(self, x, flag=True):
        return self.blocks(x) if flag else x


class Warm:
    def __init__(self, **settings):
        self.model, self.x = Model().eval(), torch.randn(3, 4)
        self.block = self.model.blocks[1]
        self.run = torch.compile(lambda model, *args: model(*args), backend="fxmlir", **settings)
        self.run(self.model, self.x)
        (entry,) = _debug_get_cache_entry_list(self.run.__wrapped__)
        self.guards = entry.guard_manager

    def variables(self, x):
        return {"model": self.model, "args": (x,)}

    def assert_replayed(self, model=None, x=None):
        model, x = model or self.model, self.x if x is None else x
        misses = self.guards.replay.misses
        with torch.compiler.set_stance("fail_on_recompile"):
            actual, report = explained(self.run, model, x)
        torch.testing.assert_close(actual, model(x), rtol=1e-3, atol=1e-3)
        assert (report.launches, self.guards.replay.misses) == (1, misses)

    def is_refused(self, *args):
        with torch.compiler.set_stance("fail_on_recompile"):
            try:
                self.run(self.model, *(args or [self.x]))
            except RuntimeError as error:
                return "fail_on_recompile" in str(error)
        return False


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@contextmanager
def changed(subject, name, value):
    before = getattr(subject, name)
    setattr(subject, name, value)
    yield
    setattr(subject, name, before)


@contextmanager
def done_twice(action):
    action()
    yield
    action()


@contextmanager
def hooked(register):
    with register(lambda *_: None):
        yield


def changes_of(warm):
    block, blocks = warm.block, warm.model.blocks
    weight, other = block.linear.bias, nn.Parameter(torch.ones(4, 4))
    return {
        "an attribute": changed(block.norm, "eps", 0.5),
        "a flag": changed(block, "training", True),
        "a tuple": changed(block, "axes", (1, 0)),
        "a list": done_twice(block.order.reverse),
        "the sign of zero": changed(block, "zero", -0.0),
        "a shared object": changed(block.settings, "scale", 4),
        "what is shared": changed(block, "settings", types.SimpleNamespace(scale=4)),
        "tied weights": changed(blocks[2].linear, "weight", other),
        "a new attribute": mock.patch.object(block, "extra", 1, create=True),
        "a class's new attribute": mock.patch.object(Block, "extra", 1, create=True),
        "an instance's forward": mock.patch.object(block.linear, "forward", abs),
        "a class's forward": changed(nn.Linear, "forward", lambda self, x: x),
        "a class's attribute": changed(Block, "gain", 3),
        "a class": changed(block.linear, "__class__", nn.Identity),
        "a module": changed(block, "norm", nn.Tanh()),
        "one more module": mock.patch.dict(blocks._modules, more=nn.Tanh()),
        "their order": changed(blocks, "_modules", dict(reversed(blocks._modules.items()))),
        "no weight": changed(block.linear, "bias", None),
        "a shape": changed(weight, "data", torch.ones(1)),
        "strides": changed(weight, "data", torch.ones(8)[::2]),
        "a dtype": changed(weight, "data", torch.ones(4).double()),
        "requires_grad": changed(weight, "requires_grad", False),
        "an alias": changed(block, "offset", blocks[0].offset),
        "a forward hook": hooked(block.linear.register_forward_hook),
        "a hook before": hooked(block.norm.register_forward_pre_hook),
        "another hook": hooked(blocks[0].register_forward_hook),
        "a global hook": hooked(nn.modules.module.register_module_forward_hook),
        "a global": mock.patch.dict(globals(), SHIFT=5),
        "code": changed(shifted, "__code__", (lambda x, by, *, twice: x).__code__),
        "a default": changed(shifted, "__defaults__", (3,)),
        "a keyword's default": changed(shifted, "__kwdefaults__", {"twice": True}),
        "a library function": changed(nn.functional, "linear", torch.addmm),
        "gradients": torch.enable_grad(),
        "inference mode": torch.inference_mode(),
        "autocast": torch.autocast("cpu"),
        "a mark": fxmlir.annotate(placement="host"),
    }


def test_each_change_that_dynamo_guards_against_is_seen():
    warm, unguarded = Warm(), []
    for name, change in changes_of(warm).items():
        warm.assert_replayed()
        with change:
            is_guarded = not warm.guards.check_verbose(warm.variables(warm.x)).result
            assert warm.is_refused() == is_guarded, name
        unguarded += [] if is_guarded else [name]
        assert not warm.is_refused(), name
    # By default Dynamo does not look for the first hook, and 2.15 not at a class's `forward`.
    assert all("hook" in name or name == "a class's forward" for name in unguarded)
    warm.assert_replayed()
    marked = warm.x.clone()
    torch._dynamo.mark_dynamic(marked, 0)
    for x in (torch.ones(2, 4), warm.x.double(), torch.ones(4, 3).t(), marked, 1.0):
        assert warm.is_refused(x)
    assert warm.is_refused(warm.x, False)
    assert "size mismatch" in str(warm.guards.check_verbose(warm.variables(torch.ones(2, 4))))


def test_other_weights_instances_and_sizes_are_replayed_and_not_kept():
    warm = Warm(dynamic=True)
    warm.block.linear.bias = nn.Parameter(torch.randn(4))
    warm.block.norm.weight.data = torch.randn(4)
    warm.block.unrelated = object()
    warm.assert_replayed()
    warm.assert_replayed(x=torch.randn(7, 4))
    warm.assert_replayed(Model().eval())
    warm.assert_replayed(copy.deepcopy(warm.model))
    assert warm.is_refused(torch.randn(1, 4))
    weight = weakref.ref(warm.block.linear.weight)
    del warm.model, warm.block
    gc.collect()
    assert weight() is None


def test_absent_attributes_and_distinct_tensors_need_no_part_of_the_tree(monkeypatch):
    rests = []
    replay = guards._native.Replay

    def keep_rest(steps, rest, whole):
        rests.append(rest.__self__)
        return replay(steps, rest, whole)

    monkeypatch.setattr(guards._native, "Replay", keep_rest)
    Warm()
    kinds = set()
    for manager in rests:
        kinds |= {type(leaf).__name__ for leaf in manager.get_leaf_guards()}
        rests += manager.get_child_managers()
    assert "GLOBAL_STATE" in kinds
    assert not kinds & {"NO_HASATTR", "NO_TENSOR_ALIASING"}


def test_guards_of_unknown_kinds_stay_with_dynamo(monkeypatch):
    monkeypatch.setattr(guards, "_IDENTITIES", ())
    monkeypatch.setattr(guards, "_IMMUTABLE", ())
    monkeypatch.setattr(guards, "_ATTRIBUTES", {})
    warm = Warm()
    changes = changes_of(warm)
    for name in ("a flag", "an attribute", "code", "a default", "a class's attribute"):
        warm.assert_replayed()
        with changes[name]:
            assert warm.is_refused(), name


def test_another_backend_keeps_its_guards():
    Warm()
    run = torch.compile(lambda model, x: model(x), backend="eager")
    run(Model(), torch.randn(3, 4))
    (entry,) = _debug_get_cache_entry_list(run.__wrapped__)
    assert not hasattr(entry.guard_manager, "replay")
