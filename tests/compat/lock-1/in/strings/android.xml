<?xml version="1.0" encoding="utf-8"?>
<resources xmlns:xliff="urn:oasis:names:tc:xliff:document:1.2">
  <string name="ka">Press Xa</string>
  <string name="kb">Press Xb</string>
  <string-array name="list">
    <item>Press Xb</item>
    <item>Press Xa</item>
  </string-array>
</resources>
