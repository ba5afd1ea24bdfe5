<?xml version="1.0" encoding="UTF-8"?>
<ruleset name="agent" xmlns="http://pmd.sourceforge.net/ruleset/2.0.0">
  <description>PMD's own choice of rules, less those that an agent must break.</description>
  <rule ref="rulesets/java/quickstart.xml">
    <!-- It reads the libraries' private fields. -->
    <exclude name="AvoidAccessibilityAlteration"/>
    <!-- Null is how a transformer leaves a class alone. -->
    <exclude name="ReturnEmptyCollectionRatherThanNull"/>
    <!-- Spring makes an instance of a sample's main class. -->
    <exclude name="UseUtilityClass"/>
    <!-- No error of the agent's may reach the app. -->
    <exclude name="AvoidCatchingThrowable"/>
    <!-- A read of one is all that a request costs. -->
    <exclude name="AvoidUsingVolatile"/>
    <!-- The samples listen on loopback. -->
    <exclude name="AvoidUsingHardCodedIP"/>
  </rule>
</ruleset>
