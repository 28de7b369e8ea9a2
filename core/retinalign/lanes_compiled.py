"""The functions of `lanes` as LLVM vector instructions. LLVM splits them to suit any processor."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from retinalign import lanes

_INDEX, _VECTOR = ir.IntType(32), ir.VectorType(ir.FloatType(), lanes.LANES)
_MASK = ir.VectorType(_INDEX, lanes.LANES)
# Lets a product and a sum become one instruction.
_FUSED = ("contract",)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("lanes")


_LANES = _Lanes()
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _converted(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """A float fills all the lanes, and an array becomes the address of its first value."""
    if isinstance(kind, types.Float):
        first = builder.insert_element(_VECTOR(None), context.cast(builder, value, kind, types.float32), _INDEX(0))
        return builder.shuffle_vector(first, first, _MASK(None))
    return context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value


def _register(function: Callable[..., Any], build: Callable[..., Any], result: Any, *kinds: type) -> None:
    """Have numba `build` the instructions for a call with arguments of these kinds."""

    @functools.wraps(function)
    def result_type(*given: Any) -> Any:
        arrays = (each for each in given if isinstance(each, types.Array))
        is_fit = all(each.dtype == types.float32 and each.layout == "C" for each in arrays)
        return result if is_fit and all(map(isinstance, given, kinds)) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        built = build(
            builder, *(_converted(context, builder, *each) for each in zip(values, signature.args, strict=True))
        )
        return context.get_dummy_value() if result == types.none else built

    type_callable(function)(lambda context: result_type)
    lower_builtin(function, *kinds)(lower)


def _address(builder: Any, start: Any, place: Any) -> Any:
    return builder.bitcast(builder.gep(start, [place]), _VECTOR.as_pointer())


def _load(builder: Any, start: Any, place: Any) -> Any:
    return builder.load(_address(builder, start, place), align=4)


def _store(builder: Any, start: Any, place: Any, values: Any) -> Any:
    return builder.store(values, _address(builder, start, place), align=4)


def _at_least(builder: Any, values: Any, floor: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", values, floor), floor, values)


def _interleaved(builder: Any, first: Any, second: Any) -> Any:
    order = [each // 2 + each % 2 * lanes.LANES for each in range(2 * lanes.LANES)]
    halves = (
        builder.shuffle_vector(first, second, _MASK(each)) for each in (order[: lanes.LANES], order[lanes.LANES :])
    )
    return cgutils.pack_array(builder, list(halves))


_register(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FUSED), _LANES, _Lanes, _Lanes)
_register(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSED), _LANES, _Lanes, _Lanes)
for _kind in (types.Float, _Lanes):
    _register(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSED), _LANES, _kind, _Lanes)
    _register(lanes.at_least, _at_least, _LANES, _Lanes, _kind)
_register(lanes.filled, lambda builder, values: values, _LANES, types.Float)
_register(lanes.interleaved, _interleaved, types.UniTuple(_LANES, 2), _Lanes, _Lanes)
_register(lanes.load, _load, _LANES, types.Array, types.Integer)
_register(lanes.store, _store, types.none, types.Array, types.Integer, _Lanes)
