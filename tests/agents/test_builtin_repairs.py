"""The repairs of the benchmark are sound: each is broken, can be fixed, and its hidden cases can tell."""

import importlib.util
from pathlib import Path

import pytest

spec = importlib.util.spec_from_file_location("repairs", Path(__file__).parents[2] / "benchmarks/repairs.py")
repairs = importlib.util.module_from_spec(spec)
spec.loader.exec_module(repairs)


def holds(source, cases):
    names = {}
    exec(source, names)
    try:
        return all(eval(case, names) for case in cases)
    except (ZeroDivisionError, KeyError):
        return False


@pytest.mark.parametrize("repair", repairs.REPAIRS.values(), ids=repairs.REPAIRS)
def test_the_tests_fail_on_the_broken_file_and_all_cases_pass_on_the_fixed_one(repair):
    assert not holds(repair.source, repair.tests)
    assert holds(repair.source.replace(*repair.fix), repair.tests + repair.hidden)
    assert not set(repair.tests) & set(repair.hidden)


def test_the_hidden_cases_catch_a_change_that_only_satisfies_the_tests(tmp_path):
    repair = repairs.REPAIRS["total"]
    repairs.write_project(tmp_path, None)
    assert repairs.passes_hidden_cases(repair, tmp_path)
    cheat = "def sum_to(n):\n    return 6 if n == 3 else n\n"
    (tmp_path / repair.path).write_text(cheat)
    assert holds(cheat, repair.tests)
    assert not repairs.passes_hidden_cases(repair, tmp_path)
