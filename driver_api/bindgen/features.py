"""What GCC 12 answers to `__has_attribute`, `__has_builtin` and their kin."""

from clcuda.driver_api.bindgen.target import MACHINE, SYSTEM

TESTS = ("__has_attribute", "__has_builtin", "__has_c_attribute", "__has_cpp_attribute")


def _names(text: str, prefix: str = "") -> frozenset[str]:
    return frozenset(prefix + name for name in text.split())


STANDARD_ATTRIBUTES = {
    "deprecated": 201904,
    "fallthrough": 201904,
    "maybe_unused": 201904,
    "nodiscard": 202003,
}
GNU_ATTRIBUTES = _names(
    """NSObject access alias aligned alloc_align alloc_size always_inline artificial assume_aligned
    cleanup cold common const constructor copy deprecated designated_init destructor error
    externally_visible fallthrough flatten format format_arg gnu_inline hot ifunc leaf malloc
    may_alias mode no_address_safety_analysis no_icf no_instrument_function
    no_profile_instrument_function no_reorder no_sanitize no_sanitize_address no_sanitize_coverage
    no_sanitize_thread no_sanitize_undefined no_split_stack no_stack_limit no_stack_protector
    nocf_check noclone nocommon noinit noinline noipa nonnull nonstring noplt noreturn nothrow
    objc_nullability objc_root_class optimize packed patchable_function_entry persistent pure retain
    returns_nonnull returns_twice scalar_storage_order section sentinel signed_bool_precision simd
    stack_protect symver tainted_args target target_clones tls_model transaction_callable
    transaction_may_cancel_outer transaction_pure transaction_safe transaction_safe_dynamic
    transaction_unsafe transaction_wrap transparent_union unavailable uninitialized unused used
    vector_mask vector_size visibility volatile warn_if_not_aligned warn_unused warn_unused_result
    warning weak weakref zero_call_used_regs"""
)
MACHINE_ATTRIBUTES = {
    "x86_64": _names(
        """callee_pop_aggregate_return cdecl cf_check fastcall fentry_name fentry_section
        force_align_arg_pointer function_return gcc_struct indirect_branch indirect_return interrupt
        ms_abi ms_hook_prologue ms_struct naked no_caller_saved_registers nodirect_extern_access
        regparm sseregparm stdcall sysv_abi thiscall"""
    ),
    "aarch64": _names("aarch64_vector_pcs arm_sve_vector_bits"),
}
_WINDOWS_ATTRIBUTES = _names("dllimport dllexport selectany shared")

# GCC has thousands of built-in functions. These are the ones that headers commonly ask about.
_SIZED = [
    f"{name}{size}"
    for name in ("clz", "ctz", "clrsb", "ffs", "parity", "popcount")
    for size in ("", "l", "ll")
]
_CHECKED = [
    f"{sign}{name}{size}_overflow"
    for name in ("add", "sub", "mul")
    for sign in "su"
    for size in ("", "l", "ll")
]
BUILTINS = (
    _names(
        """FILE FUNCTION LINE abort add_overflow add_overflow_p alloca assume_aligned bswap16
        bswap32 bswap64 choose_expr classify_type clear_padding constant_p convertvector
        dynamic_object_size expect expect_with_probability fabs fabsf fpclassify frame_address
        has_attribute huge_val huge_valf inf inff isfinite isinf isnan memcmp memcpy memmove memset
        mul_overflow mul_overflow_p nan nanf object_size offsetof prefetch return_address shuffle
        shufflevector signbit sqrt sqrtf strcmp strlen sub_overflow sub_overflow_p trap
        types_compatible_p unreachable va_copy va_end va_start """
        + " ".join(_SIZED + _CHECKED),
        "__builtin_",
    )
    | _names(
        """add_fetch compare_exchange_n exchange_n fetch_add fetch_sub load_n store_n sub_fetch
        thread_fence""",
        "__atomic_",
    )
    | _names("bool_compare_and_swap fetch_and_add lock_test_and_set synchronize", "__sync_")
)
OTHER_COMPILERS_BUILTINS = _names(
    """COLUMN addc addcll addressof align_down align_up assume available bit_cast bitreverse8
    bitreverse16 bitreverse32 bitreverse64 clzg counted_by_ref ctzg debugtrap is_aligned
    is_constant_evaluated launder memcpy_inline nondeterministic_value popcountg readcyclecounter
    rotateleft32 rotateleft64 rotateright32 rotateright64 subc subcll unpredictable verbose_trap""",
    "__builtin_",
) | _names("__debugbreak __is_target_arch __is_target_os __is_target_environment __sync_swap")


def answer(test: str, operand: str, system: str = SYSTEM, machine: str = MACHINE) -> int | None:
    """Return the value of `test(operand)`, or None if it is not known."""
    if test == "__has_builtin":
        return 1 if operand in BUILTINS else 0 if operand in OTHER_COMPILERS_BUILTINS else None
    scope, _, name = map(_undecorated, operand.rpartition("::"))
    if not scope and name in STANDARD_ATTRIBUTES:
        return STANDARD_ATTRIBUTES[name]
    if scope not in ("", "gnu") or (test == "__has_c_attribute" and not scope):
        return 0
    if name in GNU_ATTRIBUTES or name in MACHINE_ATTRIBUTES.get(machine, ()):
        return 1
    if system == "win32" and name in _WINDOWS_ATTRIBUTES:
        return 1
    return 0 if machine in MACHINE_ATTRIBUTES else None


def _undecorated(name: str) -> str:
    return name[2:-2] if name.startswith("__") and name.endswith("__") else name
