"""Forms of marking by situations. `sin` runs only inside a mark, and `cos` only outside."""

import contextlib
import io
import threading
import types

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint


def own_copy(function):
    """A function with its own code, so that neither a patch nor Dynamo's cache outlives a test."""
    code = function.__code__.replace()
    return types.FunctionType(code, function.__globals__, closure=function.__closure__)


def calling(body):
    class Layer(nn.Module):
        def forward(self, x):
            return body(x)

    return Layer


def as_block(mark, patch, body):
    def run(x):
        with mark():
            return body(x)

    return run


def as_method(mark, patch, body):
    class Holder:
        @mark()
        def run(self, x):
            return body(x)

    return Holder().run


def as_patch(mark, patch, body):
    imported_by_name = own_copy(body)
    patch(imported_by_name, mark())
    return imported_by_name


FORMS = {
    "block": as_block,
    "function": lambda mark, patch, body: mark()(body),
    "method": as_method,
    "class": lambda mark, patch, body: mark()(calling(body))(),
    "instance": lambda mark, patch, body: mark()(calling(body)()),
    "patch": as_patch,
}


def around(body):
    return lambda marked: (lambda f: lambda x: f(x.cos()).cos())(marked(body))


def plain(x):
    y = x.sin()
    y[0] = abs(x[1])
    return y.sin_()


def printing(x):
    y = x.sin()
    print("between")
    return y.sin()


def reading_item(x):
    y = x.sin()
    return y.sin() * y.sum().item()


def branching(x):
    y = x.sin()
    if y.sum() > 0:
        return y.sin()
    return y.sin() + 1


@torch.compiler.disable
def uncompiled(x):
    return x + 1


def disabling(x):
    return uncompiled(x.sin()).sin()


def nested_break(x):
    return printing(x.sin()).sin()


def looping(x):
    for _ in range(3):
        x = x.sin()
    return x


def breaking_in_loop(x):
    for _ in range(2):
        x = printing(x)
    return x


def breaking_in_try(x):
    try:
        return printing(x)
    finally:
        x = None


def raising(marked):
    def fail(x):
        printing(x)
        raise KeyError

    failing = marked(fail)

    def after(x):
        return x.cos()

    def run(x):
        with contextlib.suppress(KeyError):
            failing(x)
        return after(x)

    return run


def sharing_a_helper(marked):
    def helper(x, function):
        y = function(x)
        print("between")
        return function(y)

    inside = marked(lambda x: helper(x, torch.sin))
    return lambda x: helper(inside(helper(x, torch.cos)), torch.cos)


def checkpointing(x):
    return checkpoint(lambda y: y.sin().sin(), x, use_reentrant=False)


def inside_checkpoint(marked):
    inside = marked(lambda x: x.sin())
    return lambda x: checkpoint(lambda y: inside(y.cos()).cos(), x, use_reentrant=False)


class Sine(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.sin()

    @staticmethod
    def backward(ctx, gradient):
        return gradient


def with_hooks(marked):
    layer = nn.Identity()
    layer.register_forward_pre_hook(lambda module, args: (args[0].sin(),))
    layer.register_forward_hook(lambda module, args, result: printing(result))
    return around(lambda x: layer(x))(marked)


def beside_a_thread(marked):
    """Another thread compiles and runs while this one waits inside the mark."""
    compiled = {}

    @torch.compiler.disable
    def let_other_thread_run(x):
        thread = threading.Thread(target=compiled["other"], args=(x.detach(),))
        thread.start()
        thread.join()

    def body(x):
        y = x.sin()
        let_other_thread_run(y)
        return y.sin()

    run = around(body)(marked)
    run.companions = compiled
    compiled["other"] = lambda x: x.cos()
    return run


SITUATIONS = {
    "plain": around(plain),
    "print": around(printing),
    "item": around(reading_item),
    "branch": around(branching),
    "disable": around(disabling),
    "nested_break": around(nested_break),
    "loop": around(looping),
    "break_in_loop": around(breaking_in_loop),
    "break_in_try": around(breaking_in_try),
    "exception": raising,
    "shared_helper": sharing_a_helper,
    "checkpoint_inside": around(checkpointing),
    "checkpoint_outside": inside_checkpoint,
    "autograd_function": around(lambda x: Sine.apply(x)),
    "hooks": with_hooks,
    "two_threads": beside_a_thread,
}


def trace(run):
    """Compiles `run` and checks its value. Returns (name, placement) of each sin and cos."""
    seen = []

    def backend(graph_module, example_inputs):
        for module in graph_module.modules():
            for node in module.graph.nodes:
                name = getattr(node.target, "__name__", node.target).rstrip("_")
                if node.op.startswith("call") and name in ("sin", "cos"):
                    seen.append((name, node.meta.get("custom", {}).get("placement")))
        return graph_module

    torch.compiler.reset()
    x = torch.linspace(0, 1, 4, requires_grad=True)
    with contextlib.redirect_stdout(io.StringIO()):
        expected = run(x)
        for name, other in getattr(run, "companions", {}).items():
            run.companions[name] = torch.compile(other, backend=backend)
        torch.testing.assert_close(torch.compile(run, backend=backend)(x), expected)
    return seen


def verdict(mark, patch, form, situation):
    """ "held", "lost", "leaked", or "uncompiled" if the mark kept ops from being compiled."""
    seen = trace(SITUATIONS[situation](lambda body: FORMS[form](mark, patch, body)))
    if ("sin", None) in seen:
        return "lost"
    if ("cos", "host") in seen:
        return "leaked"
    unmarked = trace(SITUATIONS[situation](lambda body: body))
    assert any(name == "sin" for name, _ in unmarked)
    return "held" if len(seen) >= len(unmarked) else "uncompiled"
