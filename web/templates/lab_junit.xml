<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="postern lab">{{#scenarios}}
  <testsuite name="{{name}}" tests="{{tests}}" failures="{{failures}}" skipped="{{skipped}}">{{#verdicts}}
    <testcase classname="{{name}}" name="{{rule}}">{{#is_failure}}
      <failure type="{{level}}" message="{{detail}}">{{fix}}
{{section}}: {{url}}
Requests:{{#requests}} {{.}}{{/requests}}</failure>
    {{/is_failure}}{{#is_skipped}}<skipped message="{{level}}, {{result}}: {{detail}}"/>{{/is_skipped}}</testcase>{{/verdicts}}{{#incomplete}}
    <testcase classname="{{name}}" name="run"><failure type="incomplete" message="{{incomplete}}"/></testcase>{{/incomplete}}
  </testsuite>{{/scenarios}}{{#problem}}
  <testsuite name="postern lab" tests="1" failures="1" skipped="0">
    <testcase classname="postern lab" name="complete"><failure type="incomplete" message="{{problem}}"/></testcase>
  </testsuite>{{/problem}}
</testsuites>
