<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="0" failures="1" skipped="1" tests="3" time="0.066" timestamp="2026-12-31T10:52:59.380573+00:00" hostname="host"><testcase classname="test_rates" name="test_adds" time="0.001" /><testcase classname="test_rates" name="test_rounds" time="0.001"><failure message="AssertionError: expected 3&#10;assert 2 == 3&#10; +  where 2 = round(2.5)">&gt;   def test_rounds(): assert round(2.5) == 3, "expected 3"
                       ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
E   AssertionError: expected 3
E   assert 2 == 3
E    +  where 2 = round(2.5)

test_rates.py:3: AssertionError</failure></testcase><testcase classname="test_rates" name="test_later" time="0.000"><skipped type="pytest.skip" message="unconditional skip">/project/test_rates.py:4: unconditional skip</skipped></testcase></testsuite></testsuites>
