<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="(empty)"
	tests="3"
	failures="1"
	disabled="1"
	skipped="0"
	hostname="host"
	time="0"
	timestamp="2026-12-31T10:53:02"
	>
	<testcase name="adds" classname="adds" time="0.00300293" status="run">
		<system-out></system-out>
	</testcase>
	<testcase name="rounds" classname="rounds" time="0.00776021" status="fail">
		<failure message=""/>
		<system-out>expected 3
</system-out>
	</testcase>
	<testcase name="later" classname="later" time="0" status="disabled">
		<system-out>Disabled</system-out>
	</testcase>
</testsuite>
