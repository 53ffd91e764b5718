import re
from functools import cache

from .records import RUN_TYPES, Count, Name, Time, layout_of
from .shapes import members_pattern, shape_of


def _type_pattern(kind: str) -> str:
    layout = layout_of(kind)
    fields = members_pattern({"run": shape_of(Name), "step": shape_of(Count)} | layout.required)
    if "named_model" in layout.occasional:  # Nearly every reply has it.
        fields += f"(?:,{members_pattern({'named_model': layout.occasional['named_model']})}|)"
    return f'{re.escape(kind)}",{fields}'


@cache  # It takes long to compile.
def _line_pattern() -> re.Pattern[bytes]:
    header = members_pattern({"seq": shape_of(Count), "time": shape_of(Time)})
    kinds = "|".join(_type_pattern(kind) for kind in RUN_TYPES if layout_of(kind).required)
    # With a third range, `re` looks a digit up in a table, which is much quicker. The byte FF is never UTF-8.
    fields = rf'\{{{header},"type":"(?:{kinds})'.replace("[0-9a-f]", r"[0-9a-f\xff]")
    return re.compile(rf'((({fields}),"prev":"(.{{16}}+)"),"mac":"(.{{64}}+)"\}}|.*)\n'.encode())


def split_lines(block: bytes, *span: int) -> list[tuple[bytes, ...]]:
    return _line_pattern().findall(block, *span)
