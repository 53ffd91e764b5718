<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report.xsd" name="RatesTest" time="0.299" tests="3" errors="0" skipped="1" failures="1">
  <properties/>
  <testcase name="rounds" classname="RatesTest" time="0.03">
    <failure message="expected 3" type="java.lang.AssertionError">java.lang.AssertionError: expected 3
	at RatesTest.rounds(RatesTest.java:1)
</failure>
  </testcase>
  <testcase name="adds" classname="RatesTest" time="0"/>
  <testcase name="later" classname="RatesTest" time="0">
    <skipped/>
  </testcase>
</testsuite>
