"""Acts as fx-opt, and fails unless stock mlir-opt with the plugin does the same.

Usage: both_tools.py BUILD ARGUMENT...
"""

import subprocess
import sys

NOT_PASSES = ("--split-", "--verify-", "--mlir-", "--allow-", "--emit-", "--pass-pipeline")


def for_stock_tool(arguments):
    """Stock mlir-opt reaches a plugin's passes only through --pass-pipeline."""
    passes = [a for a in arguments if a.startswith("--") and not a.startswith(NOT_PASSES)]
    pipeline = ",".join("{}{{{}}}".format(*flag[2:].partition("=")[::2]) for flag in passes)
    others = [argument for argument in arguments if argument not in passes]
    return [*others, f"--pass-pipeline=builtin.module({pipeline})"] if passes else others


def main(build, *arguments):
    from_file = any(not argument.startswith("-") for argument in arguments)
    text = b"" if from_file else sys.stdin.buffer.read()
    plugin = f"--load-dialect-plugin={build}/lib/libFxPlugin.so"
    ours, stock = (
        subprocess.run(command, input=text, capture_output=True, check=False)
        for command in (
            [f"{build}/bin/fx-opt", *arguments],
            ["mlir-opt", plugin, *for_stock_tool(arguments)],
        )
    )
    if (ours.returncode, ours.stdout) != (stock.returncode, stock.stdout):
        sys.exit(f"fx-opt and mlir-opt disagree:\n{ours}\n{stock}")
    sys.stdout.buffer.write(ours.stdout)
    sys.stderr.buffer.write(ours.stderr)
    sys.exit(ours.returncode)


if __name__ == "__main__":
    main(*sys.argv[1:])
