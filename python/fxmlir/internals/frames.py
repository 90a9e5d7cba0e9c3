"""The frame that Dynamo is compiling: its variables, its callers and its graph breaks."""

import re
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field
from traceback import FrameSummary
from types import CodeType, FrameType
from typing import Any, NamedTuple

from torch import fx, nn

from fxmlir.internals.dynamo import uncompiled
from fxmlir.internals.guards import replay_guards


def frames_inside_compile() -> list[FrameType]:
    """The frames under way inside the outermost `torch.compile`, outermost first."""
    frames: list[FrameType] = []
    inside = 0
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_code.co_name == "compile_wrapper":
            inside = len(frames)
        frames.append(frame)
        frame = frame.f_back
    return frames[:inside][::-1]


def calling_modules() -> list[nn.Module]:
    """The modules whose calls are under way inside `torch.compile`, outermost first."""
    code = nn.Module._call_impl.__code__
    found = [frame.f_locals["self"] for frame in frames_inside_compile() if frame.f_code is code]
    return [module for module in found if uncompiled(module) is module]


def locals_being_compiled() -> Mapping[str, Any] | None:
    """The variables of the frame that Dynamo is compiling, if it is."""
    from torch._dynamo.symbolic_convert import tls

    frame = getattr(tls, "current_tx", None)
    return frame.f_locals if frame else None


def guard_compiled_frame(holds: Callable[[Mapping[str, Any]], bool], description: str) -> None:
    """Makes Dynamo reuse the code that it is compiling only if `holds(the frame's variables)`."""
    from torch._dynamo.guards import install_guard
    from torch._dynamo.source import GlobalStateSource

    def add(builder: Any, guard: Any) -> None:
        builder.guard_manager.root.add_lambda_guard(holds, [description], guard.user_stack)

    install_guard(GlobalStateSource().make_guard(add))


def input_names(graph_module: fx.GraphModule) -> list[str]:
    """The inputs of Dynamo's graph, as the user's code spells them."""
    names = []
    for node in graph_module.graph.find_nodes(op="placeholder"):
        source = getattr(node.meta.get("grapharg"), "source", None)
        names.append(re.sub(r"^[LG]\['(\w+)'\]", r"\1", source.name) if source else node.name)
    return names


def ends_in_graph_break(graph_module: fx.GraphModule) -> bool:
    """For a graph that Dynamo has just given to a backend."""
    reason = getattr(graph_module, "compile_subgraph_reason", None)
    return bool(reason and reason.graph_break)


class Interruption(NamedTuple):
    """Why Dynamo stopped tracing."""

    cause: str
    stack: list[FrameSummary]  # The user's frames, outermost first.


def _interruption(error: Any) -> Interruption:
    # "A break in a loop" is the consequence of an earlier error, which has the line.
    while getattr(earlier := error.__cause__ or error.__context__, "real_stack", None):
        error = earlier
    headline, *details = str(getattr(error, "msg", error)).strip().splitlines() or [""]
    explanations = [line.partition("Explanation: ")[2] for line in details]
    cause = ": ".join(filter(None, [headline.rstrip("."), next(filter(None, explanations), "")]))
    return Interruption(cause, list(getattr(error, "real_stack", None) or ()))


def function_at(file: str, line: int) -> str | None:
    """The function that holds a line, with the classes around it."""
    from torch._dynamo.funcname_cache import get_funcname

    return get_funcname(file, line)


@dataclass
class _Compile:
    """What is learnt while Dynamo compiles one frame."""

    errors: list[Any] = field(default_factory=list)
    replays_guards: bool = False


_compile: ContextVar[_Compile] = ContextVar("fxmlir.compile")


def replay_guards_of_frame() -> None:
    """Speeds up the guards of the frame that Dynamo is compiling. Needs `watch_frames`."""
    _compile.get(_Compile()).replays_guards = True


def watch_frames(
    compiling: Callable[[], AbstractContextManager[object]],
    observe: Callable[[CodeType, list[Interruption], bool], None],
) -> None:
    """From now on Dynamo compiles each frame inside `compiling()`, and then calls `observe`.

    That gets the code that will run, its graph breaks, and whether it is left uncompiled.
    """
    from torch._dynamo import convert_frame, exc, symbolic_convert

    convert = convert_frame.ConvertFrameAssert.__call__
    log = symbolic_convert.InstructionTranslatorBase.log_graph_break

    def log_and_keep(frame: Any, code_options: Any, reason: str, exc: Any) -> None:
        _compile.get(_Compile()).errors.append(exc)
        log(frame, code_options, reason, exc)

    def convert_and_observe(converter: Any, frame: Any, *args: Any, **kwargs: Any) -> Any:
        token = _compile.set(learnt := _Compile())
        try:
            with compiling():
                result = convert(converter, frame, *args, **kwargs)
        except (exc.Unsupported, exc.UserError) as error:
            observe(frame.f_code, [_interruption(error)], True)
            raise
        else:
            code = result.guarded_code.code if result.guarded_code else frame.f_code
            observe(code, [_interruption(error) for error in learnt.errors], False)
            if learnt.replays_guards and result.guarded_code:
                replay_guards(result.guarded_code.guard_manager, frame)
            return result
        finally:
            _compile.reset(token)

    convert_frame.ConvertFrameAssert.__call__ = convert_and_observe  # type: ignore[method-assign, assignment]
    symbolic_convert.InstructionTranslatorBase.log_graph_break = log_and_keep  # type: ignore[method-assign, assignment]
