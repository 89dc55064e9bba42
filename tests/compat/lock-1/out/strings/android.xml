<?xml version="1.0" encoding="utf-8"?>
<resources xmlns:xliff="urn:oasis:names:tc:xliff:document:1.2">
  <string name="ka">Press Xa german</string>
  <string name="kb">Mine</string>
  <string-array name="list">
    <item>Mine</item>
    <item>Press Xa german</item>
  </string-array>
</resources>
