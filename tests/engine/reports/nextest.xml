<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="nextest-run" tests="2" failures="1" errors="0" uuid="fe7b8401-2805-44e8-9d0d-a3096f11c670" timestamp="2026-12-31T10:53:11.803+00:00" time="0.563">
    <testsuite name="rates" tests="2" disabled="0" errors="0" failures="1">
        <testcase name="adds" classname="rates" timestamp="2026-12-31T10:53:11.806+00:00" time="0.032">
        </testcase>
        <testcase name="rounds" classname="rates" timestamp="2026-12-31T10:53:11.805+00:00" time="0.549">
            <failure message="thread &apos;rounds&apos; (7312) panicked at src/lib.rs:2:23" type="test failure with exit code 101">thread &apos;rounds&apos; (7312) panicked at src/lib.rs:2:23:
expected 3
stack backtrace:
note: Some details are omitted, run with `RUST_BACKTRACE=full` for a verbose backtrace.</failure>
            <system-out>
running 1 test
test rounds ... FAILED

failures:

failures:
    rounds

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 2 filtered out; finished in 0.49s

</system-out>
            <system-err>
thread &apos;rounds&apos; (7312) panicked at src/lib.rs:2:23:
expected 3
stack backtrace:
note: Some details are omitted, run with `RUST_BACKTRACE=full` for a verbose backtrace.
</system-err>
        </testcase>
    </testsuite>
</testsuites>
