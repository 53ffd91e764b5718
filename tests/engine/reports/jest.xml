<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="3" failures="1" errors="0" time="1.847">
  <testsuite name="undefined" errors="0" failures="1" skipped="1" timestamp="2026-12-31T10:54:06" time="1.469" tests="3">
    <testcase classname=" adds" name=" adds" time="0.007">
    </testcase>
    <testcase classname=" rounds" name=" rounds" time="0.005">
      <failure>Error: expected 3
    at Object.&lt;anonymous&gt; (/project/rates.test.js:2:30)
    at runTest (/project/node_modules/jest-runner/build/runTest.js:444:34)</failure>
    </testcase>
    <testcase classname=" later" name=" later" time="0">
      <skipped/>
    </testcase>
  </testsuite>
</testsuites>
