<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="3" failures="1" errors="0" time="0.523693">
	<testsuite tests="3" failures="1" time="0.005000" name="example.invalid/rates" timestamp="2026-12-31T10:58:35Z">
		<properties/>
		<testcase classname="example.invalid/rates" name="TestRounds" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestRounds&#xA;    a_test.go:4: expected 3&#xA;--- FAIL: TestRounds (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.invalid/rates" name="TestLater" time="0.000000">
			<skipped message="=== RUN   TestLater&#xA;    a_test.go:5: &#xA;--- SKIP: TestLater (0.00s)&#xA;"></skipped>
		</testcase>
		<testcase classname="example.invalid/rates" name="TestAdds" time="0.000000"></testcase>
	</testsuite>
	<testsuite tests="0" failures="0" time="0.000000" name="example.invalid/rates/b" timestamp="2026-12-31T10:58:35Z">
		<properties/>
	</testsuite>
</testsuites>
