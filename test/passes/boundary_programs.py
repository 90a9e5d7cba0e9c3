"""Programs that go wrong if a boundary between host and device is handled carelessly.

Each function returns a fresh callable and its arguments.
"""

import math

import torch
import torch.nn.functional as F
from torch import nn, randn

import fxmlir

host = fxmlir.annotate(placement="host")
PROGRAMS = []


def program(launches, on_host=""):
    """`on_host` names the ATen calls that the backend runs on the host, in program order."""

    def register(make):
        make.launches, make.on_host = launches, on_host.split()
        PROGRAMS.append(make)
        return make

    return register


# Order


@program(2, "sinh cosh tan")
def three_branches_feed_each_other():
    def function(a, b, c):
        a, b, c = a + 1, b * 2, c - 3
        with host:
            p, q, r = a.sinh(), b.cosh(), c.tan()
        return a * q, b * r, c * p

    return function, randn(3), randn(3), randn(3)


@program(2, "neg abs")
def branches_that_start_on_opposite_sides():
    def function(a, b):
        left = host(torch.neg)(a).exp()
        right = host(torch.abs)(b.sin())
        return left + right

    return function, randn(3), randn(3)


@program(2, "select select mul")
def writes_through_views_alternate_sides():
    def function(x):
        grid = x * 2
        row, column = grid[1], grid[:, 2]
        row.add_(10)
        with host:
            factor = grid[1, 0] * 3
        column.mul_(factor)
        return grid + 0, row.sum()

    return function, randn(3, 4)


@program(2, "add copy_")
def an_input_is_read_before_and_after_the_host_writes_it():
    def function(x):
        before = x * 0.5
        with host:
            x.add_(before)
        return before, x.cos()

    return function, randn(4)


@program(2, "neg")
def the_host_reads_an_input_before_the_device_writes_it():
    def function(x, y):
        late = host(torch.neg)(y.exp()) * x
        x.mul_(2)
        return late

    return function, randn(4), randn(4)


@program(1)
def two_inputs_swap_their_contents():
    def function(a, b):
        kept = a.clone()
        a.copy_(b)
        b.copy_(kept)
        return a - b

    return function, randn(2, 3), randn(3, 2).t()


@program(1)
def a_part_of_an_input_is_written():
    def function(cache, new):
        cache[:, 1:3] = cache[:, 2:4] + new
        return cache.sum(1)

    return function, randn(2, 5), randn(2, 2)


@program(1)
def two_arguments_are_one_tensor():
    def function(a, b):
        a.add_(1)
        return a * b

    x = randn(3)
    return function, x, x


@program(2, "randn_like rand_like")
def a_draw_that_waits_for_the_device_still_comes_first():
    def function(x):
        waiting = torch.randn_like(x.exp())
        ready = torch.rand_like(x)
        return waiting * ready

    return function, randn(5)


@program(1, "rand_like rand_like")
def an_unused_draw_advances_the_generator():
    def function(x):
        torch.rand_like(x)
        return torch.rand_like(x) + x

    return function, randn(5)


@program(1, "rand randint")
def draws_without_operands_are_not_constants():
    return lambda x: x * torch.rand(3) + torch.randint(9, (3,)), randn(3)


# What crosses a boundary


@program(2, "sub")
def arguments_are_used_in_another_order_on_each_side():
    def function(a, b, c, d):
        p, q = d / b.exp(), c - a
        with host:
            r = q - p
        return b - r, r * d - c, q, p

    return function, *randn(4, 3).clone().unbind()


@program(2, "sort")
def results_of_one_call_go_to_different_places():
    def function(x):
        first, _, third = (x * 2).split(2, dim=1)
        with host:
            values, order = first.sort(dim=1)
        largest, where = (third + values).max(dim=1)
        return order, where + 1, largest

    return function, randn(3, 6)


@program(1, "max")
def only_the_second_result_is_used():
    return lambda x: host(torch.max)(x, 1)[1] * 2, randn(3, 4)


@program(0, "exp sin")
def only_views_lie_between_host_calls():
    def function(x):
        y = host(torch.exp)(x).t().unsqueeze(0)[:, 1:].expand(2, -1, -1)
        return host(torch.sin)(y)

    return function, randn(2, 3)


@program(1, "exp sin")
def only_a_copy_lies_between_host_calls():
    def function(x):
        y = host(torch.exp)(x)
        return host(torch.sin)(y.t().contiguous().to(torch.float32)), y

    return function, randn(2, 3)


@program(1, "_linalg_det")
def a_host_call_gets_the_strides_that_it_was_traced_with():
    def function(x):
        return host(torch.linalg.det)(x.permute(2, 0, 1) + 1)

    return function, randn(3, 3, 2)


@program(2, "view")
def the_host_views_a_result_that_is_not_contiguous():
    def function(x):
        y = (x.t() * 2).t()
        with host:
            flat = y.view(-1)
        return flat + 1

    return function, randn(2, 3)


@program(2, "mul")
def empty_tensors_cross_both_ways():
    def function(empty, x):
        doubled = host(torch.mul)(empty + x[:, :1], 2)
        wide = torch.cat([x.sin(), doubled], 1)
        return wide.prod(1), doubled.sum(), doubled.t() @ x, empty[:, :0]

    return function, randn(2, 0), randn(2, 3)


@program(1)
def every_result_is_empty():
    return lambda x: (x + 1, x.softmax(1), x.sum(1)), randn(0, 3)


@program(1)
def inputs_of_every_layout():
    def function(image, window, scalar, row):
        return image * scalar, window + row, row.cumsum(0), window.t().clone()

    image = randn(2, 3, 2, 2).to(memory_format=torch.channels_last)
    window = randn(20).as_strided((3, 4), (2, 1), 5)
    return function, image, window, randn(4)[2], randn(1, 4).expand(3, 4)


@program(2, "select mul")
def dtypes_promote_alike_on_both_sides():
    def function(small, flags, scalar):
        mixed = small + flags
        with host:
            scaled = scalar * mixed[0]
        return (
            mixed * scaled,
            flags * 2,
            small / 4,
            small.to(torch.bfloat16) * scalar,
            flags + flags,
        )

    small = torch.tensor([250, 3], dtype=torch.uint8)
    return function, small, torch.tensor([True, False]), torch.tensor(1.5, dtype=torch.float64)


@program(1)
def special_values_are_not_simplified_away():
    def function(x):
        signs = 1 / (x * 0), 1 / (x + 0), 1 / (0 - x)
        return x / x, x - x, x.maximum(x * 0), torch.zeros_like(x) @ x, x.relu(), x.amax(), *signs

    return function, torch.tensor([math.nan, math.inf, -math.inf, -0.0, 0.0, -2.0])


# What the caller gets


@program(1, "cos cos")
def equal_values_are_different_tensors():
    def function(x):
        with host:
            a, b = x.cos(), x.cos()
        c = x + 1
        return a, b, c, x + 1, c, c.clone(), c * 1, a

    return function, randn(3)


@program(1)
def an_input_is_returned_in_every_way():
    return lambda x: (x, x.view(-1), x[1], x.contiguous(), x + 0, x.clone(), x.detach()), randn(
        2, 3
    )


@program(1)
def a_written_input_is_returned_with_a_view():
    def function(x):
        x.tanh_()
        return x, x[0]

    return function, randn(2, 3)


@program(1)
def only_views_of_a_result_are_returned():
    def function(x):
        y, z = x.exp(), x.sin()
        return y[0], y[:, 1], y.t()[1:], z.t(), x.cos()[:1].expand(4, 3)

    return function, randn(2, 3)


@program(2, "sin")
def a_view_of_a_host_result_is_returned_and_used():
    def function(x):
        y = host(torch.sin)(x + 1)
        view = y.t()
        return view, view * 2, y

    return function, randn(2, 3)


@program(1)
def literals_keep_their_places_after_writes():
    def function(count, x):
        count += 1
        x.neg_()
        return 1.5, [None, x + count, "done"], {"count": count, "rank": x.dim()}

    return function, torch.zeros((), dtype=torch.int64), randn(3)


@program(1)
def nothing_is_returned():
    def function(x):
        x.mul_(0.5)

    return function, randn(3)


# Weights and constants


@program(1)
def a_result_that_depends_on_no_input_is_fresh():
    class Table(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(randn(3, 3), requires_grad=False)

        def forward(self, x):
            steps, derived = torch.arange(3.0).exp(), self.weight.tanh()
            return steps, derived[0], x @ derived + steps, self.weight.t()

    return Table(), randn(2, 3)


@program(1)
def a_value_that_depends_on_no_input_is_written():
    def function(x):
        total = torch.ones(3).cumsum(0)
        total += x
        total[0] = 7
        return total * 2

    return function, randn(3)


@program(1)
def a_buffer_is_written_after_a_value_is_derived_from_it():
    class Decaying(nn.Module):
        def __init__(self):
            super().__init__()
            self.level = nn.Buffer(randn(3))

        def forward(self, x):
            scale = self.level.exp().softmax(0)
            self.level.mul_(0.5)
            return x * scale + self.level.sin()

    return Decaying(), randn(3)


@program(2)
def a_weight_changes_between_two_graphs():
    layer = nn.utils.parametrizations.weight_norm(nn.Conv1d(2, 2, 3)).requires_grad_(False)

    @torch.compiler.disable
    def update():
        layer.parametrizations.weight.original1.numpy()[0, 0, 0] += 1

    def function(x):
        y = layer(x)
        update()
        return layer(y)

    return function, randn(1, 2, 7)


@program(1)
def a_call_that_the_device_lacks_reads_only_weights():
    class Whitening(nn.Module):
        def __init__(self):
            super().__init__()
            self.matrix = nn.Buffer(randn(3, 3) + 4 * torch.eye(3))

        def forward(self, x):
            return x.sin() @ torch.linalg.matrix_exp(self.matrix / 8)

    return Whitening(), randn(2, 3)


# Marks and modes


@program(2, "t addmm gelu _log_softmax")
def a_region_holds_all_that_its_calls_become():
    def function(x, weight, bias):
        x = x.tanh()
        with host:
            x = F.log_softmax(F.gelu(F.linear(x, weight, bias)), 1)
        return x * 2

    return function, randn(2, 3), randn(4, 3), randn(4)


@program(3, "sin cos")
def nested_regions_outlast_two_graph_breaks():
    def function(x):
        with host:
            x = x.sin()
            with fxmlir.annotate(placement="device"):
                x = x * 2
                torch._dynamo.graph_break()
                x = x + 1
            torch._dynamo.graph_break()
            x = x.cos()
        return x.exp()

    return function, randn(3)


@program(2, "mul")
def autocast_ends_between_two_independent_calls():
    def function(x, w):
        y = host(torch.mul)(x.round(), 2)
        with torch.autocast("cpu", dtype=torch.bfloat16):
            narrow = y @ w.round()
        return narrow, x @ w

    return function, randn(3, 3), randn(3, 3)


@program(2, "sin")
def no_grad_ends_between_two_independent_calls():
    def function(x):
        with torch.no_grad():
            plain = host(torch.sin)(x * 2) + 1
        return plain, x * 3

    return function, randn(3).requires_grad_()


@program(9, "neg " * 8)
def a_long_chain_with_side_branches():
    def function(x):
        total = x
        for _ in range(8):
            total = total + x.cos()
            x = host(torch.neg)(x.tanh() + 1)
        return total * x

    return function, randn(3)
