"""Pass a large named tuple between subroutines by its address.

Numba passes a tuple field by field. For twenty arrays that is 150 words at every call, which slows
the compiler even more than the call.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model

#: LLVM's type for a reference. No other pointer uses this object, so references can be told apart.
ADDRESS = ir.PointerType(ir.IntType(8))


class Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference({target})")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return f"Reference{self.target.instance_class.__name__}", ()


@register_model(Reference)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Reference) -> None:
        super().__init__(manager, kind, ADDRESS)


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> Any:
        target = reference.target
        return target[target.fields.index(name)] if name in target.fields else None


@lower_getattr_generic(Reference)
def read_field(context: Any, builder: Any, reference: Reference, address: Any, name: str) -> Any:
    target = reference.target
    position = target.fields.index(name)
    struct = builder.bitcast(address, context.get_value_type(target).as_pointer())
    field = builder.load(cgutils.gep_inbounds(builder, struct, 0, position))
    return impl_ret_borrowed(context, builder, target[position], field)


@intrinsic
def refer_to(_: Any, named_tuple: Any) -> Any:
    """Something with the tuple's fields, which lasts until the calling function returns."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(cgutils.alloca_once_value(builder, values[0]), ADDRESS)

    return Reference(named_tuple)(named_tuple), generate
