<?xml version="1.0" encoding="utf-8"?>
<UANodeSet xmlns="http://opcfoundation.org/UA/2011/03/UANodeSet.xsd">
  <NamespaceUris><Uri>urn:test:types</Uri></NamespaceUris>
  <Models><Model ModelUri="urn:test:types" Version="1" PublicationDate="2025-01-01T00:00:00Z"/></Models>
  <UADataType NodeId="ns=1;i=10" BrowseName="1:Motor">
    <DisplayName>Motor</DisplayName>
    <References>
      <Reference ReferenceType="i=45" IsForward="false">i=22</Reference>
      <Reference ReferenceType="i=38">ns=1;i=11</Reference>
    </References>
    <Definition Name="1:Motor">
      <Field Name="Current" DataType="i=10"/>
      <Field Name="Phases" DataType="i=11" ValueRank="1"/>
      <Field Name="Speed" DataType="i=4"/>
    </Definition>
  </UADataType>
  <UAObject NodeId="ns=1;i=11" BrowseName="Default Binary">
    <DisplayName>Default Binary</DisplayName>
    <References><Reference ReferenceType="i=40">i=76</Reference></References>
  </UAObject>
  <UADataType NodeId="ns=1;i=20" BrowseName="1:Pump">
    <DisplayName>Pump</DisplayName>
    <References>
      <Reference ReferenceType="i=45" IsForward="false">i=22</Reference>
      <Reference ReferenceType="i=38">ns=1;i=21</Reference>
    </References>
    <Definition Name="1:Pump">
      <Field Name="Name" DataType="i=12"/>
      <Field Name="Motor" DataType="ns=1;i=10"/>
      <Field Name="Running" DataType="i=1"/>
    </Definition>
  </UADataType>
  <UAObject NodeId="ns=1;i=21" BrowseName="Default Binary">
    <DisplayName>Default Binary</DisplayName>
    <References><Reference ReferenceType="i=40">i=76</Reference></References>
  </UAObject>
</UANodeSet>
