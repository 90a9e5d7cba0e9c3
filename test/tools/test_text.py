"""IR files as people save them, as they should not, and at the limits."""

import re
import resource
import subprocess

import pytest

from fxmlir import Error, _native
from harness import ROOT

SAMPLE = (ROOT / "test/tools/Inputs/version-1.mlir").read_text()


def cap_resources():
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def fx_opt(data, *flags):
    command = [ROOT / "build/bin/fx-opt", "--fx-to-device=remarks=false", *flags]
    return subprocess.run(command, input=data, capture_output=True, preexec_fn=cap_resources)


def graph(body="", arguments=""):
    return f"fx.graph @f({arguments}) {{\n{body}\nfx.output\n}}\n"


def call(arguments="", attributes=""):
    return f'fx.call_function "f"({arguments}) {{{attributes}}} : () -> ()\n'


def aliases(count, mentions, form="#a-{} = [{}]\n"):
    lines = [form.format(i + 1, ", ".join([f"#a-{i}"] * mentions)) for i in range(count)]
    return "".join(["#a-0 = 1\n", *lines, graph(call("", f"note = #a-{count}"))])


def affine(expression):
    return graph(call("", f"note = affine_map<(d) -> ({expression})>"))


def size(expression):
    return graph("", f'%n: !fx.size<"{expression}">')


def nested(pattern, count, innermost="s"):
    for i in range(count):
        innermost = pattern.format(innermost, i)
    return innermost


def bodies(count, calls):
    def calling(i):
        return f'fx.call_module "m"() {{fx.body = @b{i}}} : () -> ()\n'

    graphs = [
        f"fx.graph private @b{i}() {{{calling(i + 1) * calls}fx.output}}" for i in range(count)
    ]
    return "\n".join([graph(calling(0)), *graphs, f"fx.graph private @b{count}() {{fx.output}}"])


@pytest.mark.parametrize(
    "saved",
    [
        SAMPLE.replace("\n", "\r\n"),
        SAMPLE.replace("\n", "\r"),
        "\ufeff" + SAMPLE,
        SAMPLE.replace("  ", "\t"),
        SAMPLE.rstrip(),
        '// Größe: "(((\n' * 300 + SAMPLE,
    ],
    ids=["CRLF", "CR", "BOM", "tabs", "no final newline", "comments"],
)
def test_a_file_reads_the_same_however_it_is_saved(saved):
    assert fx_opt(saved.encode()).stdout == fx_opt(SAMPLE.encode()).stdout != b""
    assert "aten.addmm.default" in _native.Module(saved).text()


def test_utf_16_is_named():
    assert b"the text is UTF-16" in fx_opt(SAMPLE.encode("utf-16")).stderr


# Each makes text of a given size. Then come a size within the limit, and some past it.
LIMITS = {
    "rank": (lambda n: graph("", f"%x: tensor<{'1x' * n}f32>"), 64, [65, 10**6], "at most 64 axes"),
    "open rank": (lambda n: graph("", f"%x: tensor<{'?x' * n}f32>"), 64, [65], "at most 64 axes"),
    "lists": (lambda n: graph(call("[" * n + "]" * n)), 250, [257, 10**6], "more than 256 deep"),
    "regions": (
        lambda n: graph("fx.annotate {} () {\n" * n + "fx.yield }\n" * n),
        250,
        [257, 10**5],
        "more than 256 deep",
    ),
    "digits": (lambda n: graph(call("0." + "1" * n)), 2000, [10**6], "more than 2048 digits"),
    "size": (lambda n: size("(" * n + "s" + ")" * n), 20, [25, 10**5], "is too complex"),
    "size written out": (lambda n: size(nested("({}//c{})**8", n)), 2, [4, 11], "is too complex"),
    "minus signs": (lambda n: affine("-" * n + "d"), 256, [257, 10**6], "more than 256 operators"),
    "operators": (
        lambda n: affine(" + ".join(f"d mod {i + 2}" for i in range(n // 2))),
        256,
        [10**5],
        "more than 256 operators",
    ),
    "rank after ?": (lambda n: graph("", f"%x: tensor<?x{'1x' * n}f32>"), 63, [10**6], "64 axes"),
    "lists of sets": (
        lambda n: graph(
            call("", f"note = {'[affine_set<(d) : (d >= 0, d <= 9)>, ' * n}0{']' * n}")
        ),
        250,
        [10**5],
        "more than 256 deep",
    ),
    "aliases over lines": (
        lambda n: aliases(n, 1, '#a-{} // A comment.\n= "" \n: tensor<f32, {}>\n'),
        250,
        [10**5],
        "more than 256 deep",
    ),
    "alias depth": (lambda n: aliases(n, 1), 250, [10**5], "more than 256 deep"),
    "alias size": (lambda n: aliases(n, 2), 10, [60], "bytes from other aliases"),
    "body depth": (lambda n: bodies(n, 1), 250, [5000], "more than 256 deep"),
    "body size": (lambda n: bodies(n, 2), 10, [60], "more than 4000000 ops"),
    "calls": (lambda n: graph(call() * n), 1000, [4_000_001], "more than 4000000 calls"),
}


@pytest.mark.parametrize("limit", LIMITS)
def test_past_a_limit_the_refusal_needs_little_time_and_memory(limit):
    make, within, past, message = LIMITS[limit]
    assert fx_opt(make(within).encode()).returncode == 0
    for count in past:
        done = fx_opt(make(count).encode())
        assert done.returncode == 1
        assert re.match(rf"<stdin>:\d+:\d+: error: .*{message}", done.stderr.decode())


def test_the_library_has_the_same_limits():
    with pytest.raises(Error, match="line 2: brackets are nested more than 256 deep"):
        _native.Module(graph(call("[" * 300)))


def test_deep_sizes_are_compared_quickly():
    low, high = nested("min({}, a{})", 22), nested("max({}, b{})", 22, "t")
    assert fx_opt(size(f"max({low}, {high})").encode()).returncode == 0
    assert fx_opt(size(nested("({}*b//c{})", 11)).encode()).returncode == 0


def as_bytecode(text):
    """By the stock tool, which has no limits."""
    plugin = f"--load-dialect-plugin={ROOT}/build/lib/libFxPlugin.so"
    command = ["mlir-opt-22", plugin, "--emit-bytecode"]
    return subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout


@pytest.mark.parametrize("limit", ["regions", "alias depth", "operators"])
def test_bytecode_has_the_limits_of_text(limit):
    make, within, _, message = LIMITS[limit]
    assert fx_opt(as_bytecode(make(within))).returncode == 0
    past = as_bytecode(make(300))
    assert re.match(rf"<stdin>:0:0: error: .*{message}", fx_opt(past).stderr.decode())
    with pytest.raises(Error, match=message):
        _native.Module(past)


def test_damaged_bytecode_gets_a_diagnostic():
    sound = (ROOT / "test/tools/Inputs/version-1.mlirbc").read_bytes()
    assert "aten.addmm.default" in _native.Module(sound).text()
    # A count of millions of millions, on which MLIR's reader aborts.
    huge = sound[:521] + b"\x20" + sound[522:]
    assert fx_opt(huge).stderr.startswith(b"<stdin>:0:0: error: the bytecode is damaged")
    for damaged in (huge, sound[:4], sound[: len(sound) // 2]):
        with pytest.raises(Error):
            _native.Module(damaged)


def test_names_stay_text():
    name = r"\22) {fx.claimed} \0A%s%n\5C <b>\C3\A9"
    text = f"""
    fx.graph @"{name}"(%x: tensor<f32> {{fx.name = "{name}"}}) -> tensor<f32> {{
      %0 = fx.call_function "{name}"(%x, "{name}" = "{name}") {{fx.annotation = {{"{name}" = 1}}}}
        : (tensor<f32>) -> tensor<f32> loc("{name}":1:0)
      fx.output %0 : tensor<f32>
    }}"""
    first = fx_opt(text.encode()).stdout
    printed = name.replace(r"\5C", r"\\")
    assert f'device.host_call @"{printed}_host_0"' in first.decode()
    assert f'"{printed}"(%arg0, "{printed}" = "{printed}")' in first.decode()
    assert fx_opt(first).stdout == first
