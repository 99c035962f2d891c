"""A search for a class's name finds one class."""

import re
from collections import Counter

from support import ROOT


def test_no_class_name_is_used_twice():
    sources = (path.read_text(encoding="utf-8") for path in (ROOT / "python" / "sanrig").rglob("*.py"))
    names = Counter(name for source in sources for name in re.findall(r"(?m)^ *class _?(\w+)[(:]", source))
    assert [name for name, count in names.items() if count > 1] == []
