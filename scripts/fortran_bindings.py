"""Reads include/eddypack.h and writes its declarations as Fortran, for fortran/eddypack.fypp."""

import re
from dataclasses import dataclass
from pathlib import Path

HEADER = re.sub(r"//.*|/\*(?s:.*?)\*/", "", Path("include/eddypack.h").read_text())

# The Fortran type, its zero and its size, for each C type that is no struct.
SCALARS = {
    "bool": ("logical(c_bool)", ".false.", 1),
    "char": ("character(kind=c_char)", "c_null_char", 1),
    "double": ("real(c_double)", "0", 8),
    "float": ("real(c_float)", "0", 4),
    "int32_t": ("integer(c_int32_t)", "0", 4),
    "int64_t": ("integer(c_int64_t)", "0", 8),
    "size_t": ("integer(c_size_t)", "0", 8),
    "eddy_status": ("integer(c_int)", "0", 4),
}
SCALARS |= {alias: SCALARS[base] for base, alias in re.findall(r"typedef (\w+) (\w+);", HEADER)}
POINTER = ("type(c_ptr)", "c_null_ptr", 8)
HANDLES: list[str] = re.findall(r"typedef struct (\w+) \1;", HEADER)

# C does not say which pointers are to arrays.
ARRAY_ARGUMENTS = {
    "ranges",
    "start",
    "shape",
    "spacing",
    "origin",
    "fields",
    "periodic",
    "octants",
    "energies",
    "errors",
    "levels",
    "residuals",
    "weights",
    "gradients",
}
NATIVE_DEFAULTS = {("eddy_field", "order"): "EDDY_FORTRAN_ORDER"}


@dataclass(frozen=True)
class Declaration:
    name: str
    base: str
    pointers: int
    constant: bool
    length: int | None

    @staticmethod
    def parse(text: str) -> "Declaration":
        words = [word for word in re.findall(r"\w+", text) if word not in ("const", "struct", "enum")]
        base, name, *length = words
        return Declaration(name, base, text.count("*"), "const" in text.split(), int(*length) if length else None)

    def is_text(self) -> bool:
        return (self.base, self.pointers, self.constant) == ("char", 1, True)

    def fortran_type(self) -> str:
        return SCALARS[self.base][0] if self.base in SCALARS else f"type({self.base})"


def declarations(text: str, separator: str) -> list[Declaration]:
    return [Declaration.parse(part) for part in text.split(separator) if part.strip() not in ("", "void")]


STRUCTS = {name: declarations(body, ";") for name, body in re.findall(r"typedef struct (\w+) \{([^}]*)\}", HEADER)}
FUNCTIONS = {
    name: (result, declarations(arguments, ","))
    for result, name, arguments in re.findall(
        r"^(enum eddy_status |const char \*)(\w+)\(([^)]*)\);", HEADER, re.MULTILINE
    )
}
if unread := set(re.findall(r"(\w+)\(", HEADER)) - set(FUNCTIONS):
    raise ValueError(f"these return neither a status nor text: {unread}")

# A function that the templates do not call gets a wrapper from here, so the module always covers the whole header.
TEMPLATES = "".join(path.read_text() for path in Path("fortran").glob("*.fypp"))
WRAPPED = [name for name in FUNCTIONS if f"c_{name}(" not in TEMPLATES]


def layout(struct: str) -> tuple[int, int]:
    """The size and alignment that C gives a struct on a 64-bit machine."""
    end, alignment = 0, 1
    for member in STRUCTS[struct]:
        scalar = POINTER if member.pointers else SCALARS.get(member.base)
        size, needed = (scalar[2], scalar[2]) if scalar else layout(member.base)
        end += -end % needed + size * (member.length or 1)
        alignment = max(alignment, needed)
    return end + -end % alignment, alignment


def indented(lines: list[str]) -> str:
    return "\n".join(f"  {line}".rstrip() for line in lines)


def constants() -> str:
    values = re.findall(r"#define (EDDY_\w+) (\S+)", HEADER) + re.findall(r"(EDDY_\w+) = (\d+)", HEADER)
    return indented([f"integer(c_int32_t), parameter, public :: {name} = {value}" for name, value in values])


def types() -> str:
    lines = []
    for name in HANDLES:
        lines += [f"type, bind(c), public :: {name}", "  type(c_ptr) :: handle = c_null_ptr", "end type", ""]
    for name, members in STRUCTS.items():
        lines.append(f"type, bind(c), public :: {name}")
        for member in members:
            nested = (member.fortran_type(), f"{member.base}()", 0)
            kind, zero, _ = POINTER if member.pointers else SCALARS.get(member.base, nested)
            is_size = member is members[0] and member.name == "size"
            default = layout(name)[0] if is_size else NATIVE_DEFAULTS.get((name, member.name), zero)
            lines.append(f"  {kind} :: {member.name}{f'({member.length})' if member.length else ''} = {default}")
        lines += ["end type", ""]
    return indented(lines)


def signature(name: str, arguments: list[Declaration]) -> str:
    return f"function {name}({', '.join(argument.name for argument in arguments)})"


def interfaces() -> str:
    """`c_eddy_x` is `eddy_x` as C has it, with every pointer a `c_ptr`."""
    lines = []
    for name, (result, arguments) in FUNCTIONS.items():
        lines += [f"  {signature(f'c_{name}', arguments)} bind(c, name='{name}')", "    import"]
        lines += [f"    {POINTER[0] if a.pointers else a.fortran_type()}, value :: {a.name}" for a in arguments]
        lines += [f"    {POINTER[0] if '*' in result else 'integer(c_int)'} :: c_{name}", "  end function"]
    publics = [f"public :: c_{name}{f', {name}' if name in WRAPPED else ''}" for name in FUNCTIONS]
    return indented([*publics, "", "interface", *lines, "end interface"])


def wrapper(name: str) -> list[str]:
    result, arguments = FUNCTIONS[name]
    frees = name.endswith(("_destroy", "_close"))
    dummies, local, before, passed = [], [], [], []
    for a in arguments:
        dimension = "(*)" if a.name in ARRAY_ARGUMENTS else ""
        if a.name == "cuda_stream":
            dummies.append("integer(c_intptr_t), intent(in), optional :: cuda_stream")
            passed.append("stream_pointer(cuda_stream)")
        elif not a.pointers:
            is_flag = a.base == "bool"
            dummies.append(f"{'logical' if is_flag else a.fortran_type()}, intent(in) :: {a.name}")
            passed.append(f"logical({a.name}, c_bool)" if is_flag else a.name)
        elif a.base in HANDLES and a.pointers == 1:
            dummies.append(f"type({a.base}), intent({'inout' if frees else 'in'}) :: {a.name}")
            passed.append(f"{a.name}%handle")
        elif a.is_text():
            dummies.append(f"character(*), intent(in), optional :: {a.name}")
            local.append(f"character(kind=c_char), allocatable, target :: {a.name}_text(:)")
            local.append(f"type(c_ptr) :: {a.name}_pointer")
            before.append(f"call to_c_text({a.name}, {a.name}_text, {a.name}_pointer)")
            passed.append(f"{a.name}_pointer")
        elif a.base in ("void", "char") and a.pointers == 1:
            # With intent(in), gfortran would take the memory behind the pointer to be unchanged too.
            dummies.append(f"type(c_ptr), value :: {a.name}")
            passed.append(a.name)
        else:
            kind = POINTER[0] if a.pointers > 1 and a.base not in HANDLES else a.fortran_type()
            intent = "in" if a.constant and a.pointers == 1 else "inout"
            dummies.append(f"{kind}, intent({intent}), optional, target :: {a.name}{dimension}")
            local.append(f"type(c_ptr) :: {a.name}_pointer")
            before += [f"{a.name}_pointer = c_null_ptr", f"if (present({a.name})) {a.name}_pointer = c_loc({a.name})"]
            passed.append(f"{a.name}_pointer")
    call = f"c_{name}({', '.join(passed)})"
    if "*" in result:
        body = [*dummies, "character(:), allocatable :: outcome", *local, *before, f"outcome = from_c_text({call})"]
    else:
        body = [*dummies, "integer :: outcome", *local, *before, f"outcome = {call}"]
    if frees:
        body.append(f"{arguments[0].name}%handle = c_null_ptr")
    return [f"{signature(name, arguments)} result(outcome)", *(f"  {line}" for line in body), "end function", ""]


def wrappers() -> str:
    return indented([line for name in WRAPPED for line in wrapper(name)])
