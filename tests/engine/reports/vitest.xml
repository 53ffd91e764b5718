<?xml version="1.0" encoding="UTF-8" ?>
<testsuites name="vitest tests" tests="3" failures="1" errors="0" time="0.02429791">
    <testsuite name="rates.test.js" timestamp="2026-12-31T10:53:59.087Z" hostname="host" tests="3" failures="1" errors="0" skipped="1" time="0.02429791">
        <testcase classname="rates.test.js" name="adds" time="0.00595703">
        </testcase>
        <testcase classname="rates.test.js" name="rounds" time="0.015684869">
            <failure message="expected 3" type="Error">
Error: expected 3
 ❯ rates.test.js:2:30
            </failure>
        </testcase>
        <testcase classname="rates.test.js" name="later" time="0">
            <skipped/>
        </testcase>
    </testsuite>
</testsuites>
