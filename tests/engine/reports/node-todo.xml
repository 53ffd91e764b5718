<?xml version="1.0" encoding="utf-8"?>
<testsuites>
	<testsuite name="s" time="0.011047" disabled="0" errors="0" tests="2" failures="1" skipped="1" hostname="host">
		<testcase name="ok" time="0.001792" classname="test" file="/project/a.test.js"/>
		<testcase name="soon" time="0.000642" classname="test" file="/project/a.test.js" failure="x">
			<skipped type="todo" message="true"/>
			<failure type="testCodeFailure" message="x">
Error [ERR_TEST_FAILURE]: x
    at async Promise.all (index 0) {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: Error: x
      at TestContext.&lt;anonymous> (/project/a.test.js:1:127)
}
			</failure>
		</testcase>
	</testsuite>
	<!-- tests 2 -->
	<!-- suites 1 -->
	<!-- pass 1 -->
	<!-- fail 0 -->
	<!-- cancelled 0 -->
	<!-- skipped 0 -->
	<!-- todo 1 -->
	<!-- duration_ms 519.33841 -->
</testsuites>
