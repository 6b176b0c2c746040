"""Lists each struct of core/ that more than one module writes. A module is a .c file and its header.

    owners.py BUILD_FOLDER FILE.c...

To write a struct is to assign to it or to a field of it, through a pointer or in a global, or to hand out a field's
address as other than const. A field that is itself a struct of core/ belongs to that struct's owner. Filling in a
local variable only builds a value, and taking a lock changes no data, so neither counts.
"""

import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from clang.cindex import CompilationDatabase, Cursor, CursorKind, Diagnostic, Index, StorageClass, Type, TypeKind

CORE = Path("core").resolve()
OPERATORS = (CursorKind.BINARY_OPERATOR, CursorKind.COMPOUND_ASSIGNMENT_OPERATOR, CursorKind.UNARY_OPERATOR)
LOCKS = ("pthread_mutex_t", "pthread_cond_t")


class Write(NamedTuple):
    struct: str
    module: str
    place: str


def path_in_core(cursor: Cursor) -> Path | None:
    path = Path(cursor.location.file.name).resolve() if cursor.location.file else None
    return path.relative_to(CORE.parent) if path and path.is_relative_to(CORE) else None


def core_struct(type_: Type) -> str | None:
    declaration = type_.get_canonical().get_declaration()
    path = path_in_core(declaration) if declaration.kind == CursorKind.STRUCT_DECL else None
    return f"{path}:{declaration.location.line}: {declaration.type.spelling}" if path else None


def is_array(cursor: Cursor) -> bool:
    return cursor.type.get_canonical().kind in (TypeKind.CONSTANTARRAY, TypeKind.INCOMPLETEARRAY)


def is_pointer(cursor: Cursor) -> bool:
    return bool(cursor.type.get_canonical().kind == TypeKind.POINTER)


def first_child(cursor: Cursor) -> Cursor:
    return next(cursor.get_children(), cursor)


def unwrap(cursor: Cursor, *kinds: CursorKind) -> Cursor:
    while cursor.kind in kinds and first_child(cursor) != cursor:
        cursor = first_child(cursor)
    return cursor


def is_local(place: Cursor) -> bool:
    place = unwrap(place, CursorKind.PAREN_EXPR)
    if place.kind == CursorKind.MEMBER_REF_EXPR:
        return not is_pointer(first_child(place)) and is_local(first_child(place))
    if place.kind == CursorKind.ARRAY_SUBSCRIPT_EXPR:
        array = first_child(first_child(place))
        return is_array(array) and is_local(array)
    if place.kind == CursorKind.DECL_REF_EXPR:
        variable = place.referenced
        in_function = variable.semantic_parent.kind == CursorKind.FUNCTION_DECL
        return bool(in_function and variable.storage_class != StorageClass.STATIC)
    return bool(place.kind == CursorKind.COMPOUND_LITERAL_EXPR)


def holder(place: Cursor) -> str | None:
    """The innermost struct of core/ that has this place as a field, or as a part or an element of one."""
    place = unwrap(place, CursorKind.PAREN_EXPR)
    if place.kind == CursorKind.ARRAY_SUBSCRIPT_EXPR:
        return holder(unwrap(first_child(place), CursorKind.UNEXPOSED_EXPR))
    if place.kind != CursorKind.MEMBER_REF_EXPR:
        return None
    base = first_child(place)
    return core_struct(place.referenced.semantic_parent.type) or (None if is_pointer(base) else holder(base))


def is_printed(text: Cursor, call: Cursor) -> bool:
    """Whether it is one of the `...` of a function like printf, which C does not convert to const."""
    if call.kind != CursorKind.CALL_EXPR or not call.referenced or call.referenced.kind != CursorKind.FUNCTION_DECL:
        return False
    extra = list(call.get_arguments())[len(call.referenced.type.get_canonical().argument_types()) :]
    return "scanf" not in call.spelling and any(text.extent == argument.extent for argument in extra)


def written(cursor: Cursor, parents: list[Cursor]) -> str | None:
    """An operand that is only read is wrapped in a conversion, so one that is not is assigned or has its address
    taken."""
    operand = unwrap(first_child(cursor), CursorKind.PAREN_EXPR)
    decays = cursor.kind == CursorKind.UNEXPOSED_EXPR and is_pointer(cursor) and is_array(operand)
    if not (decays or cursor.kind in OPERATORS) or operand.type.spelling in LOCKS or is_local(operand):
        return None
    if not decays and (cursor.kind != CursorKind.UNARY_OPERATOR or cursor.type == operand.type):
        return core_struct(operand.type) or holder(operand)
    if not is_pointer(cursor) or (decays and parents[-1].kind == CursorKind.ARRAY_SUBSCRIPT_EXPR):
        return None
    value = cursor
    for user in [cursor, *reversed(parents)]:
        if decays and is_printed(value, user):
            return None
        value = user
        if not is_pointer(user) or user.kind == CursorKind.CALL_EXPR or not user.kind.is_expression():
            break
        if user.type.get_canonical().get_pointee().is_const_qualified():
            return None
    return None if core_struct(cursor.type.get_canonical().get_pointee()) else holder(operand)


def find_writes(cursor: Cursor, parents: list[Cursor]) -> Iterator[Write]:
    struct = written(cursor, parents) if cursor.kind.is_expression() else None
    if struct and (path := path_in_core(cursor)):
        yield Write(struct, str(path.with_suffix("")), f"{path}:{cursor.location.line}")
    for child in cursor.get_children():
        yield from find_writes(child, [*parents, cursor])


def read_file(build: str, source: str) -> set[Write]:
    command = CompilationDatabase.fromDirectory(build).getCompileCommands(os.path.abspath(source))[0]
    flags = [flag for flag in command.arguments if flag.startswith(("-I", "-D", "-std="))]
    unit = Index.create().parse(source, flags)
    for problem in unit.diagnostics:
        if problem.severity >= Diagnostic.Error:
            raise SystemExit(str(problem))
    functions = [top for top in unit.cursor.get_children() if top.kind == CursorKind.FUNCTION_DECL]
    return {write for top in functions if top.is_definition() and path_in_core(top) for write in find_writes(top, [])}


def main(build: str, sources: list[str]) -> int:
    writers: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    with ProcessPoolExecutor() as pool:
        for writes in pool.map(read_file, [build] * len(sources), sources):
            for write in writes:
                writers[write.struct][write.module].add(write.place)
    shared = {struct: modules for struct, modules in writers.items() if len(modules) > 1}
    for struct, modules in sorted(shared.items()):
        print(f"{struct} is written by {len(modules)} modules")
        for _, places in sorted(modules.items()):
            print("    " + " ".join(sorted(places)))
    print(f"{len(writers)} structs are written, {len(shared)} by more than one module")
    return 1 if shared else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
