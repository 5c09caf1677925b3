"""The folder check, on a small tree with one planted fault."""

import pytest

from check_folders import faults


@pytest.mark.parametrize(
    ("source", "line", "cause"),
    [
        ("models/star/a.cpp", '#include "models/star/a.h"', None),
        ("launcher/a.cpp", "int start = 0;", None),
        ("models/star/a.cpp", '#include "models/unet/a.h"', "only models/unet/"),
        ("models/training/a.cpp", '#include "models/unet/a.h"', "only models/unet/"),
        ("launcher/a.cpp", '#include "models/star/a.h"', "only models/star/"),
        ("launcher/a.cpp", 'add_flag("--pnet");', "name the family pnet"),
        ("launcher/a.cpp", "unet::family();", "name the family unet"),
        ("engine/a.cpp", '#include "io/files.h"', "engine/ may not include"),
    ],
)
def test_each_planted_fault_is_named(tmp_path, source, line, cause):
    files = {"models/families.h": "X(unet) X(star)", "recipes/a.yaml": "family: pnet", source: line}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert [cause in fault for fault in faults(tmp_path)] == ([True] if cause else [])
