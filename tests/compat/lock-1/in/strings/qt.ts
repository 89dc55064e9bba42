<?xml version="1.0" encoding="utf-8"?>
<!DOCTYPE TS>
<TS version="2.1" language="de">
<context>
    <name>Main</name>
    <message id="ka"><source>Press Xa</source><translation/></message>
<message id="kb"><source>Press Xb</source><translation/></message>

</context>
</TS>
