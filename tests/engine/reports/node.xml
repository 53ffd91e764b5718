<?xml version="1.0" encoding="utf-8"?>
<testsuites>
	<testcase name="adds" time="0.001849" classname="test" file="/project/a.test.js"/>
	<testsuite name="rates" time="0.003164" disabled="0" errors="0" tests="2" failures="1" skipped="1" hostname="host">
		<testcase name="rounds" time="0.001253" classname="test" file="/project/a.test.js" failure="expected 3">
			<failure type="testCodeFailure" message="expected 3">
Error [ERR_TEST_FAILURE]: expected 3
    at new Promise (&lt;anonymous>)
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: AssertionError [ERR_ASSERTION]: expected 3
      at TestContext.&lt;anonymous> (/project/a.test.js:3:55)
    generatedMessage: false,
    code: 'ERR_ASSERTION',
    actual: undefined,
    expected: undefined,
    operator: 'fail',
    diff: 'simple'
  }
}
			</failure>
		</testcase>
		<testcase name="later" time="0.001197" classname="test" file="/project/a.test.js">
			<skipped type="skipped" message="true"/>
		</testcase>
	</testsuite>
	<!-- tests 3 -->
	<!-- suites 1 -->
	<!-- pass 1 -->
	<!-- fail 1 -->
	<!-- cancelled 0 -->
	<!-- skipped 1 -->
	<!-- todo 0 -->
	<!-- duration_ms 344.525097 -->
</testsuites>
