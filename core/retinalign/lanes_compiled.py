"""The functions of `lanes` as LLVM vector instructions. LLVM splits them to suit any processor."""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from retinalign import lanes

_VECTOR = ir.VectorType(ir.FloatType(), lanes.LANES)
_FUSED = ("contract",)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("lanes")


_LANES = _Lanes()
_FLOATS = types.Array(types.float32, 1, "C")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _instead_of(function: Callable[..., Any], result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], None]:
    """Tell numba a function's types, and how to build it. An array is handed on as the address of its first value."""

    def register(build: Callable[..., Any]) -> None:
        @functools.wraps(function)
        def typer(*given: Any) -> Any:
            arrays = [kind for kind in given if isinstance(kind, types.Array)]
            if all(kind.dtype == types.float32 and kind.layout == "C" for kind in arrays):
                return result(*(own if kind is _FLOATS else kind for own, kind in zip(given, parameters, strict=True)))
            return None

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            arguments = [
                context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
                for kind, value in zip(signature.args, values, strict=True)
            ]
            return build(builder, *arguments) or context.get_dummy_value()

        type_callable(function)(lambda context: typer)
        lower_builtin(function, types.VarArg(types.Any))(lower)

    return register


def _address(builder: Any, start: Any, place: Any) -> Any:
    return builder.bitcast(builder.gep(start, [place]), _VECTOR.as_pointer())


def _repeated(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), lanes.LANES)(None))


_instead_of(lanes.filled, _LANES, types.float32)(_repeated)


@_instead_of(lanes.load, _LANES, _FLOATS, types.intp)
def _load(builder: Any, start: Any, place: Any) -> Any:
    return builder.load(_address(builder, start, place), align=4)


@_instead_of(lanes.store, types.none, _FLOATS, types.intp, _LANES)
def _store(builder: Any, start: Any, place: Any, values: Any) -> None:
    builder.store(values, _address(builder, start, place), align=4)


@_instead_of(lanes.multiply_add, _LANES, _LANES, types.float32, _LANES)
def _multiply_add(builder: Any, total: Any, factor: Any, values: Any) -> Any:
    return builder.fadd(total, builder.fmul(_repeated(builder, factor), values, flags=_FUSED), flags=_FUSED)


@_instead_of(lanes.greater, _LANES, _LANES, _LANES)
def _greater(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)
