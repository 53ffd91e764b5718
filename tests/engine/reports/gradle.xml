<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="RatesTest" tests="3" skipped="1" failures="1" errors="0" timestamp="2026-12-31T10:55:52" hostname="host" time="0.115">
  <properties/>
  <testcase name="rounds" classname="RatesTest" time="0.065">
    <failure message="java.lang.AssertionError: expected 3" type="java.lang.AssertionError">java.lang.AssertionError: expected 3
	at org.junit.Assert.fail(Assert.java:89)
</failure>
  </testcase>
  <testcase name="adds" classname="RatesTest" time="0.015"/>
  <testcase name="later" classname="RatesTest" time="0.0">
    <skipped/>
  </testcase>
  <system-out><![CDATA[]]></system-out>
  <system-err><![CDATA[]]></system-err>
</testsuite>
