<?xml version="1.0" encoding="utf-8"?>
<!-- The one source of the types: the server loads this file. Clients store these ids, so never change or reuse one. -->
<UANodeSet xmlns="http://opcfoundation.org/UA/2011/03/UANodeSet.xsd">
  <NamespaceUris>
    <Uri>urn:opcua-onnx:types</Uri>
  </NamespaceUris>
  <Models>
    <Model ModelUri="urn:opcua-onnx:types" Version="1.0.0" PublicationDate="2026-12-25T00:00:00Z">
      <RequiredModel ModelUri="http://opcfoundation.org/UA/" Version="1.04" PublicationDate="2019-05-01T00:00:00Z"/>
    </Model>
  </Models>
  <Aliases>
    <Alias Alias="Boolean">i=1</Alias>
    <Alias Alias="Double">i=11</Alias>
    <Alias Alias="UInt16">i=5</Alias>
    <Alias Alias="UInt32">i=7</Alias>
    <Alias Alias="UInt64">i=9</Alias>
    <Alias Alias="String">i=12</Alias>
    <Alias Alias="BaseDataType">i=24</Alias>
    <Alias Alias="UtcTime">i=294</Alias>
    <Alias Alias="Argument">i=296</Alias>
    <Alias Alias="HasModellingRule">i=37</Alias>
    <Alias Alias="HasTypeDefinition">i=40</Alias>
    <Alias Alias="GeneratesEvent">i=41</Alias>
    <Alias Alias="HasSubtype">i=45</Alias>
    <Alias Alias="HasProperty">i=46</Alias>
    <Alias Alias="HasComponent">i=47</Alias>
  </Aliases>
  <UAObjectType NodeId="ns=1;i=1001" BrowseName="1:OnnxModelType">
    <DisplayName>OnnxModelType</DisplayName>
    <Description>An ONNX model, with its inputs, outputs, methods and status.</Description>
    <References>
      <Reference ReferenceType="HasSubtype" IsForward="false">i=58</Reference>
      <Reference ReferenceType="GeneratesEvent">ns=1;i=1101</Reference>
      <Reference ReferenceType="GeneratesEvent">ns=1;i=1102</Reference>
      <Reference ReferenceType="GeneratesEvent">ns=1;i=1103</Reference>
    </References>
  </UAObjectType>
  <UAObject NodeId="ns=1;i=6001" BrowseName="1:Inputs" ParentNodeId="ns=1;i=1001">
    <DisplayName>Inputs</DisplayName>
    <Description>The datapoints that Collect copies into the buffers.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=61</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAObject>
  <UAVariable NodeId="ns=1;i=6002" BrowseName="1:&lt;Datapoint&gt;" ParentNodeId="ns=1;i=6001" SymbolicName="Datapoint_Placeholder" DataType="BaseDataType" ValueRank="-3" AccessLevel="3">
    <DisplayName>&lt;Datapoint&gt;</DisplayName>
    <Description>A value that the model is fed.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6001</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=11508</Reference>
    </References>
  </UAVariable>
  <UAObject NodeId="ns=1;i=6003" BrowseName="1:Outputs" ParentNodeId="ns=1;i=1001">
    <DisplayName>Outputs</DisplayName>
    <Description>The results of the last run.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=61</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAObject>
  <UAVariable NodeId="ns=1;i=6004" BrowseName="1:&lt;Output&gt;" ParentNodeId="ns=1;i=6003" SymbolicName="Output_Placeholder" DataType="BaseDataType" ValueRank="-3">
    <DisplayName>&lt;Output&gt;</DisplayName>
    <Description>A result, with its status and the time of the newest collect behind it.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6003</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=11508</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6005" BrowseName="1:ChangeTime" ParentNodeId="ns=1;i=6004" DataType="UtcTime">
    <DisplayName>ChangeTime</DisplayName>
    <Description>When this output's value or status last changed.</Description>
    <References>
      <Reference ReferenceType="HasProperty" IsForward="false">ns=1;i=6004</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=68</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAMethod NodeId="ns=1;i=6006" BrowseName="1:Collect" ParentNodeId="ns=1;i=1001">
    <DisplayName>Collect</DisplayName>
    <Description>Copies all datapoints into the buffers, in one step.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAMethod>
  <UAVariable NodeId="ns=1;i=6007" BrowseName="OutputArguments" ParentNodeId="ns=1;i=6006" DataType="Argument" ValueRank="1" ArrayDimensions="1">
    <DisplayName>OutputArguments</DisplayName>
    <Description>What Collect returns.</Description>
    <References>
      <Reference ReferenceType="HasProperty" IsForward="false">ns=1;i=6006</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=68</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
    <Value>
      <ListOfExtensionObject xmlns="http://opcfoundation.org/UA/2008/02/Types.xsd">
        <ExtensionObject>
          <TypeId><Identifier>i=297</Identifier></TypeId>
          <Body>
            <Argument>
              <Name>Ready</Name>
              <DataType><Identifier>i=1</Identifier></DataType>
              <ValueRank>-1</ValueRank>
              <ArrayDimensions/>
              <Description><Text>Whether a run would be accepted now.</Text></Description>
            </Argument>
          </Body>
        </ExtensionObject>
      </ListOfExtensionObject>
    </Value>
  </UAVariable>
  <UAMethod NodeId="ns=1;i=6008" BrowseName="1:Run" ParentNodeId="ns=1;i=1001">
    <DisplayName>Run</DisplayName>
    <Description>Runs the model on a snapshot of the buffers, and answers once the outputs are published.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAMethod>
  <UAVariable NodeId="ns=1;i=6009" BrowseName="OutputArguments" ParentNodeId="ns=1;i=6008" DataType="Argument" ValueRank="1" ArrayDimensions="2">
    <DisplayName>OutputArguments</DisplayName>
    <Description>What Run returns.</Description>
    <References>
      <Reference ReferenceType="HasProperty" IsForward="false">ns=1;i=6008</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=68</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
    <Value>
      <ListOfExtensionObject xmlns="http://opcfoundation.org/UA/2008/02/Types.xsd">
        <ExtensionObject>
          <TypeId><Identifier>i=297</Identifier></TypeId>
          <Body>
            <Argument>
              <Name>RunId</Name>
              <DataType><Identifier>i=7</Identifier></DataType>
              <ValueRank>-1</ValueRank>
              <ArrayDimensions/>
              <Description><Text>The number of this request.</Text></Description>
            </Argument>
          </Body>
        </ExtensionObject>
        <ExtensionObject>
          <TypeId><Identifier>i=297</Identifier></TypeId>
          <Body>
            <Argument>
              <Name>Quality</Name>
              <DataType><Identifier>i=5</Identifier></DataType>
              <ValueRank>-1</ValueRank>
              <ArrayDimensions/>
              <Description><Text>192 good, 64 uncertain, 0 bad.</Text></Description>
            </Argument>
          </Body>
        </ExtensionObject>
      </ListOfExtensionObject>
    </Value>
  </UAVariable>
  <UAMethod NodeId="ns=1;i=6010" BrowseName="1:Reset" ParentNodeId="ns=1;i=1001">
    <DisplayName>Reset</DisplayName>
    <Description>Empties the buffers and the state, and drops waiting runs.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAMethod>
  <UAMethod NodeId="ns=1;i=6011" BrowseName="1:Predict" ParentNodeId="ns=1;i=1001">
    <DisplayName>Predict</DisplayName>
    <Description>Runs the model on the arguments alone, and returns its outputs. It touches no buffer, output or event.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasModellingRule">i=11508</Reference>
    </References>
  </UAMethod>
  <UAMethod NodeId="ns=1;i=6012" BrowseName="1:Reload" ParentNodeId="ns=1;i=1001">
    <DisplayName>Reload</DisplayName>
    <Description>Loads the model's file again, tries it, and switches to it between two runs.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAMethod>
  <UAMethod NodeId="ns=1;i=6013" BrowseName="1:Rollback" ParentNodeId="ns=1;i=1001">
    <DisplayName>Rollback</DisplayName>
    <Description>Returns to the version of the model that was served before.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAMethod>
  <UAVariable NodeId="ns=1;i=6014" BrowseName="1:Quality" ParentNodeId="ns=1;i=1001" DataType="UInt16">
    <DisplayName>Quality</DisplayName>
    <Description>Of the outputs: 192 good, 64 uncertain, 0 bad.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6015" BrowseName="1:ErrorCode" ParentNodeId="ns=1;i=1001" DataType="UInt16">
    <DisplayName>ErrorCode</DisplayName>
    <Description>0 None, 1 NoData, 2 Logging, 3 BadInput, 4 NoConnection, 5 UncertainInput, 6 Overdue, 7 RunFailed, 8 Timeout, 9 OutputRange, 10 Interrupted, 11 WriteFailed.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6016" BrowseName="1:Error" ParentNodeId="ns=1;i=1001" DataType="String">
    <DisplayName>Error</DisplayName>
    <Description>Empty, or one line that says why the outputs are not good.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6074" BrowseName="1:Warning" ParentNodeId="ns=1;i=1001" DataType="String">
    <DisplayName>Warning</DisplayName>
    <Description>Empty, or what needs attention while results go on.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6017" BrowseName="1:UpdateTime" ParentNodeId="ns=1;i=1001" DataType="UtcTime">
    <DisplayName>UpdateTime</DisplayName>
    <Description>When the outputs were last published.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6018" BrowseName="1:ChangeTime" ParentNodeId="ns=1;i=1001" DataType="UtcTime">
    <DisplayName>ChangeTime</DisplayName>
    <Description>When any output's value or status last changed.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6019" BrowseName="1:RunDuration" ParentNodeId="ns=1;i=1001" DataType="UInt64">
    <DisplayName>RunDuration</DisplayName>
    <Description>The last inference, in nanoseconds.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6020" BrowseName="1:SampleCount" ParentNodeId="ns=1;i=1001" DataType="UInt32" AccessLevel="3">
    <DisplayName>SampleCount</DisplayName>
    <Description>The rows that the data logger has yet to store. Write a number to start a log, and 0 to end it.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6021" BrowseName="1:Ready" ParentNodeId="ns=1;i=1001" DataType="Boolean">
    <DisplayName>Ready</DisplayName>
    <Description>A run would be accepted now.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6022" BrowseName="1:Busy" ParentNodeId="ns=1;i=1001" DataType="Boolean">
    <DisplayName>Busy</DisplayName>
    <Description>A run is delayed, waiting or executing.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6023" BrowseName="1:RunId" ParentNodeId="ns=1;i=1001" DataType="UInt32">
    <DisplayName>RunId</DisplayName>
    <Description>The request behind the outputs, failures included. 0 before the first.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6024" BrowseName="1:RunCount" ParentNodeId="ns=1;i=1001" DataType="UInt32">
    <DisplayName>RunCount</DisplayName>
    <Description>The HasRun events so far. It wraps.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6025" BrowseName="1:ErrorCount" ParentNodeId="ns=1;i=1001" DataType="UInt32">
    <DisplayName>ErrorCount</DisplayName>
    <Description>The Error events so far. It wraps.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAObject NodeId="ns=1;i=6026" BrowseName="1:Commands" ParentNodeId="ns=1;i=1001">
    <DisplayName>Commands</DisplayName>
    <Description>Handshakes for clients that can only read and write tags.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=61</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAObject>
  <UAVariable NodeId="ns=1;i=6027" BrowseName="1:Request" ParentNodeId="ns=1;i=6026" DataType="UInt32" AccessLevel="3">
    <DisplayName>Request</DisplayName>
    <Description>A change to a number other than 0 collects and runs. 0 is idle, and sets Ack to 0.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6026</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6028" BrowseName="1:Ack" ParentNodeId="ns=1;i=6026" DataType="UInt32">
    <DisplayName>Ack</DisplayName>
    <Description>The Request whose outcome the outputs hold, or 0.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6026</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6029" BrowseName="1:CollectRequest" ParentNodeId="ns=1;i=6026" DataType="UInt32" AccessLevel="3">
    <DisplayName>CollectRequest</DisplayName>
    <Description>A change to a number other than 0 collects.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6026</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6030" BrowseName="1:ResetRequest" ParentNodeId="ns=1;i=6026" DataType="UInt32" AccessLevel="3">
    <DisplayName>ResetRequest</DisplayName>
    <Description>A change to a number other than 0 resets.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6026</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6031" BrowseName="1:Trigger" ParentNodeId="ns=1;i=6026" DataType="Boolean" AccessLevel="3">
    <DisplayName>Trigger</DisplayName>
    <Description>A rising edge collects and runs.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6026</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6032" BrowseName="1:Done" ParentNodeId="ns=1;i=6026" DataType="Boolean">
    <DisplayName>Done</DisplayName>
    <Description>The outputs hold the outcome of the latest rising edge of Trigger. It falls with Trigger.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6026</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6033" BrowseName="1:Heartbeat" ParentNodeId="ns=1;i=6026" DataType="UInt32">
    <DisplayName>Heartbeat</DisplayName>
    <Description>Counts up once a second while the server lives.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6026</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAObject NodeId="ns=1;i=6034" BrowseName="1:Tensors" ParentNodeId="ns=1;i=1001">
    <DisplayName>Tensors</DisplayName>
    <Description>The model's own inputs and outputs.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=61</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAObject>
  <UAObject NodeId="ns=1;i=6035" BrowseName="1:&lt;Input&gt;" ParentNodeId="ns=1;i=6034" SymbolicName="Input_Placeholder">
    <DisplayName>&lt;Input&gt;</DisplayName>
    <Description>An input tensor of the model.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6034</Reference>
      <Reference ReferenceType="HasTypeDefinition">ns=1;i=1003</Reference>
      <Reference ReferenceType="HasModellingRule">i=11508</Reference>
    </References>
  </UAObject>
  <UAVariable NodeId="ns=1;i=6036" BrowseName="1:Name" ParentNodeId="ns=1;i=6035" DataType="String">
    <DisplayName>Name</DisplayName>
    <Description>The tensor's name in the model.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6035</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6037" BrowseName="1:DataType" ParentNodeId="ns=1;i=6035" DataType="String">
    <DisplayName>DataType</DisplayName>
    <Description>The type of its elements, such as FLOAT.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6035</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6038" BrowseName="1:Shape" ParentNodeId="ns=1;i=6035" DataType="UInt32" ValueRank="1" ArrayDimensions="0">
    <DisplayName>Shape</DisplayName>
    <Description>Its dimensions; empty for a scalar. For an output, as the trial run gave them.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6035</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6039" BrowseName="1:Fill" ParentNodeId="ns=1;i=6035" DataType="UInt32">
    <DisplayName>Fill</DisplayName>
    <Description>The rows in a time series so far. For other inputs, 1 once there is a value.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6035</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6040" BrowseName="1:LastFed" ParentNodeId="ns=1;i=6035" DataType="BaseDataType" ValueRank="1" ArrayDimensions="0">
    <DisplayName>LastFed</DisplayName>
    <Description>The tensor that the last run was fed, flattened.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6035</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAObject NodeId="ns=1;i=6041" BrowseName="1:&lt;Output&gt;" ParentNodeId="ns=1;i=6034" SymbolicName="Output_Placeholder">
    <DisplayName>&lt;Output&gt;</DisplayName>
    <Description>An output tensor of the model.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6034</Reference>
      <Reference ReferenceType="HasTypeDefinition">ns=1;i=1002</Reference>
      <Reference ReferenceType="HasModellingRule">i=11508</Reference>
    </References>
  </UAObject>
  <UAVariable NodeId="ns=1;i=6042" BrowseName="1:Name" ParentNodeId="ns=1;i=6041" DataType="String">
    <DisplayName>Name</DisplayName>
    <Description>The tensor's name in the model.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6041</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6043" BrowseName="1:DataType" ParentNodeId="ns=1;i=6041" DataType="String">
    <DisplayName>DataType</DisplayName>
    <Description>The type of its elements, such as FLOAT.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6041</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6044" BrowseName="1:Shape" ParentNodeId="ns=1;i=6041" DataType="UInt32" ValueRank="1" ArrayDimensions="0">
    <DisplayName>Shape</DisplayName>
    <Description>Its dimensions; empty for a scalar. For an output, as the trial run gave them.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6041</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAObject NodeId="ns=1;i=6045" BrowseName="1:Info" ParentNodeId="ns=1;i=1001">
    <DisplayName>Info</DisplayName>
    <Description>Which model is being served.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=61</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAObject>
  <UAVariable NodeId="ns=1;i=6046" BrowseName="1:File" ParentNodeId="ns=1;i=6045" DataType="String">
    <DisplayName>File</DisplayName>
    <Description>The model file, as configured.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6045</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6047" BrowseName="1:Digest" ParentNodeId="ns=1;i=6045" DataType="String">
    <DisplayName>Digest</DisplayName>
    <Description>The SHA-256 of the .onnx file, in hexadecimal.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6045</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6071" BrowseName="1:Version" ParentNodeId="ns=1;i=6045" DataType="String">
    <DisplayName>Version</DisplayName>
    <Description>A digest of the model file, its external data, its side files and the settings that decide what the numbers mean.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6045</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6048" BrowseName="1:Provider" ParentNodeId="ns=1;i=6045" DataType="String">
    <DisplayName>Provider</DisplayName>
    <Description>The execution provider that is really in use.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6045</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6049" BrowseName="1:LoadedAt" ParentNodeId="ns=1;i=6045" DataType="UtcTime">
    <DisplayName>LoadedAt</DisplayName>
    <Description>When this version was loaded.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6045</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAObject NodeId="ns=1;i=6090" BrowseName="1:Parameters" ParentNodeId="ns=1;i=1001">
    <DisplayName>Parameters</DisplayName>
    <Description>Numbers that the formulas use. Only a model with parameters has it.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=61</Reference>
      <Reference ReferenceType="HasModellingRule">i=80</Reference>
    </References>
  </UAObject>
  <UAVariable NodeId="ns=1;i=6091" BrowseName="1:&lt;Parameter&gt;" ParentNodeId="ns=1;i=6090" SymbolicName="Parameter_Placeholder" DataType="Double" AccessLevel="3" UserAccessLevel="3">
    <DisplayName>&lt;Parameter&gt;</DisplayName>
    <Description>An operator may write it. The value applies from the next run, and survives restarts.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6090</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=11508</Reference>
    </References>
  </UAVariable>
  <UAObject NodeId="ns=1;i=6300" BrowseName="1:Candidate" ParentNodeId="ns=1;i=1001">
    <DisplayName>Candidate</DisplayName>
    <Description>A version that is uploaded and tried beside the live one. Only a model with deploy: true has it.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=61</Reference>
      <Reference ReferenceType="HasModellingRule">i=80</Reference>
    </References>
  </UAObject>
  <UAObject NodeId="ns=1;i=6301" BrowseName="1:File" ParentNodeId="ns=1;i=6300">
    <DisplayName>File</DisplayName>
    <Description>Takes one ONNX file, or a ZIP of it with its external data, files and baseline.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6300</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=11575</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAObject>
  <UAMethod NodeId="ns=1;i=6302" BrowseName="1:Stage" ParentNodeId="ns=1;i=6300">
    <DisplayName>Stage</DisplayName>
    <Description>Checks the upload, and runs it beside the live model.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6300</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAMethod>
  <UAMethod NodeId="ns=1;i=6303" BrowseName="1:Promote" ParentNodeId="ns=1;i=6300">
    <DisplayName>Promote</DisplayName>
    <Description>Serves the candidate. Rollback undoes this.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6300</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAMethod>
  <UAMethod NodeId="ns=1;i=6304" BrowseName="1:Discard" ParentNodeId="ns=1;i=6300">
    <DisplayName>Discard</DisplayName>
    <Description>Drops the candidate, and any upload.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6300</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAMethod>
  <UAVariable NodeId="ns=1;i=6305" BrowseName="1:Version" ParentNodeId="ns=1;i=6300" DataType="String">
    <DisplayName>Version</DisplayName>
    <Description>The candidate's digest; empty while none is staged.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6300</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6306" BrowseName="1:Quality" ParentNodeId="ns=1;i=6300" DataType="UInt16">
    <DisplayName>Quality</DisplayName>
    <Description>Of the candidate's outputs: 192 is Good, 64 Uncertain and 0 Bad.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6300</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6307" BrowseName="1:Error" ParentNodeId="ns=1;i=6300" DataType="String">
    <DisplayName>Error</DisplayName>
    <Description>Why they are not Good, or why Stage has failed.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6300</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6308" BrowseName="1:RunCount" ParentNodeId="ns=1;i=6300" DataType="UInt32">
    <DisplayName>RunCount</DisplayName>
    <Description>The candidate's runs that gave results, since Stage.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6300</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6309" BrowseName="1:ErrorCount" ParentNodeId="ns=1;i=6300" DataType="UInt32">
    <DisplayName>ErrorCount</DisplayName>
    <Description>The candidate's runs that failed, since Stage.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6300</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAObject NodeId="ns=1;i=6310" BrowseName="1:Outputs" ParentNodeId="ns=1;i=6300">
    <DisplayName>Outputs</DisplayName>
    <Description>The results of the candidate's last run.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6300</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=61</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAObject>
  <UAVariable NodeId="ns=1;i=6311" BrowseName="1:&lt;Output&gt;" ParentNodeId="ns=1;i=6310" SymbolicName="Output_Placeholder" DataType="BaseDataType" ValueRank="-3">
    <DisplayName>&lt;Output&gt;</DisplayName>
    <Description>A result of the candidate, without any bias.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6310</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=11508</Reference>
    </References>
  </UAVariable>
  <UAObject NodeId="ns=1;i=6312" BrowseName="1:Differences" ParentNodeId="ns=1;i=6300">
    <DisplayName>Differences</DisplayName>
    <Description>How far the candidate has been from the live model, since Stage.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6300</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=61</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAObject>
  <UAVariable NodeId="ns=1;i=6313" BrowseName="1:&lt;Output&gt;" ParentNodeId="ns=1;i=6312" SymbolicName="Output_Placeholder" DataType="Double">
    <DisplayName>&lt;Output&gt;</DisplayName>
    <Description>The mean absolute difference, or the share of runs that disagree.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6312</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=11508</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6200" BrowseName="1:Acknowledge" ParentNodeId="ns=1;i=6026" DataType="UInt32" AccessLevel="3">
    <DisplayName>Acknowledge</DisplayName>
    <Description>A change to a number other than 0 acknowledges the model's alarms. Only a model with an alarm has it.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6026</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=80</Reference>
    </References>
  </UAVariable>
  <UAObject NodeId="ns=1;i=6201" BrowseName="1:Alarm" ParentNodeId="ns=1;i=1001">
    <DisplayName>Alarm</DisplayName>
    <Description>Active once the model has been bad for some time, until it gives a result or is Inactive.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=10637</Reference>
      <Reference ReferenceType="HasModellingRule">i=80</Reference>
    </References>
  </UAObject>
  <UAVariable NodeId="ns=1;i=6202" BrowseName="1:Active" ParentNodeId="ns=1;i=6201" DataType="Boolean">
    <DisplayName>Active</DisplayName>
    <Description>Whether the alarm is enabled and active.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6201</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6203" BrowseName="1:Unacknowledged" ParentNodeId="ns=1;i=6201" DataType="Boolean">
    <DisplayName>Unacknowledged</DisplayName>
    <Description>Whether the alarm waits for an operator to acknowledge it.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6201</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAObject NodeId="ns=1;i=6204" BrowseName="1:Alarms" ParentNodeId="ns=1;i=1001">
    <DisplayName>Alarms</DisplayName>
    <Description>The alarms of the outputs. Only a model with such an alarm has it.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=61</Reference>
      <Reference ReferenceType="HasModellingRule">i=80</Reference>
    </References>
  </UAObject>
  <UAObject NodeId="ns=1;i=6205" BrowseName="1:&lt;Output&gt;" ParentNodeId="ns=1;i=6204" SymbolicName="Output_Placeholder">
    <DisplayName>&lt;Output&gt;</DisplayName>
    <Description>Active while the output of this name is true.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6204</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=10637</Reference>
      <Reference ReferenceType="HasModellingRule">i=11510</Reference>
    </References>
  </UAObject>
  <UAVariable NodeId="ns=1;i=6206" BrowseName="1:Active" ParentNodeId="ns=1;i=6205" DataType="Boolean">
    <DisplayName>Active</DisplayName>
    <Description>Whether the alarm is enabled and active.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6205</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6207" BrowseName="1:Unacknowledged" ParentNodeId="ns=1;i=6205" DataType="Boolean">
    <DisplayName>Unacknowledged</DisplayName>
    <Description>Whether the alarm waits for an operator to acknowledge it.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6205</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAObject NodeId="ns=1;i=6400" BrowseName="1:Corrections" ParentNodeId="ns=1;i=1001">
    <DisplayName>Corrections</DisplayName>
    <Description>The biases that follow lab samples. Only a model with a corrected output has it.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=61</Reference>
      <Reference ReferenceType="HasModellingRule">i=80</Reference>
    </References>
  </UAObject>
  <UAObject NodeId="ns=1;i=6401" BrowseName="1:&lt;Output&gt;" ParentNodeId="ns=1;i=6400" SymbolicName="Output_Placeholder">
    <DisplayName>&lt;Output&gt;</DisplayName>
    <Description>The bias of one output, and the tags that give it a lab sample.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6400</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=58</Reference>
      <Reference ReferenceType="HasModellingRule">i=11508</Reference>
    </References>
  </UAObject>
  <UAVariable NodeId="ns=1;i=6402" BrowseName="1:Measured" ParentNodeId="ns=1;i=6401" DataType="Double" AccessLevel="3" UserAccessLevel="3">
    <DisplayName>Measured</DisplayName>
    <Description>The lab's value, in the output's unit.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6401</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6403" BrowseName="1:Age" ParentNodeId="ns=1;i=6401" DataType="Double" AccessLevel="3" UserAccessLevel="3">
    <DisplayName>Age</DisplayName>
    <Description>How many seconds before the Request the sample was drawn.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6401</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6404" BrowseName="1:Request" ParentNodeId="ns=1;i=6401" DataType="UInt32" AccessLevel="3" UserAccessLevel="3">
    <DisplayName>Request</DisplayName>
    <Description>A change to a number other than 0 gives the sample.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6401</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6405" BrowseName="1:Ack" ParentNodeId="ns=1;i=6401" DataType="UInt32">
    <DisplayName>Ack</DisplayName>
    <Description>The Request that Accepted answers.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6401</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6406" BrowseName="1:Accepted" ParentNodeId="ns=1;i=6401" DataType="Boolean">
    <DisplayName>Accepted</DisplayName>
    <Description>Whether that sample has moved the bias.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6401</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6407" BrowseName="1:Bias" ParentNodeId="ns=1;i=6401" DataType="Double" AccessLevel="3" UserAccessLevel="3">
    <DisplayName>Bias</DisplayName>
    <Description>What is added to the result, from the next run on. An engineer may write it.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6401</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6408" BrowseName="1:Uncorrected" ParentNodeId="ns=1;i=6401" DataType="Double">
    <DisplayName>Uncorrected</DisplayName>
    <Description>The result before the bias is added.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6401</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAMethod NodeId="ns=1;i=6409" BrowseName="1:Correct" ParentNodeId="ns=1;i=1001">
    <DisplayName>Correct</DisplayName>
    <Description>Moves an output's bias by a lab sample. Only a model with a corrected output has it.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasModellingRule">i=80</Reference>
    </References>
  </UAMethod>
  <UAVariable NodeId="ns=1;i=6410" BrowseName="InputArguments" ParentNodeId="ns=1;i=6409" DataType="Argument" ValueRank="1" ArrayDimensions="3">
    <DisplayName>InputArguments</DisplayName>
    <Description>What Correct takes.</Description>
    <References>
      <Reference ReferenceType="HasProperty" IsForward="false">ns=1;i=6409</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=68</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
    <Value>
      <ListOfExtensionObject xmlns="http://opcfoundation.org/UA/2008/02/Types.xsd">
        <ExtensionObject>
          <TypeId><Identifier>i=297</Identifier></TypeId>
          <Body>
            <Argument>
              <Name>Output</Name>
              <DataType><Identifier>i=12</Identifier></DataType>
              <ValueRank>-1</ValueRank>
              <ArrayDimensions/>
              <Description><Text>The output's name.</Text></Description>
            </Argument>
          </Body>
        </ExtensionObject>
        <ExtensionObject>
          <TypeId><Identifier>i=297</Identifier></TypeId>
          <Body>
            <Argument>
              <Name>Measured</Name>
              <DataType><Identifier>i=11</Identifier></DataType>
              <ValueRank>-1</ValueRank>
              <ArrayDimensions/>
              <Description><Text>The lab's value, in the output's unit.</Text></Description>
            </Argument>
          </Body>
        </ExtensionObject>
        <ExtensionObject>
          <TypeId><Identifier>i=297</Identifier></TypeId>
          <Body>
            <Argument>
              <Name>SampledAt</Name>
              <DataType><Identifier>i=294</Identifier></DataType>
              <ValueRank>-1</ValueRank>
              <ArrayDimensions/>
              <Description><Text>When the sample was drawn.</Text></Description>
            </Argument>
          </Body>
        </ExtensionObject>
      </ListOfExtensionObject>
    </Value>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6411" BrowseName="OutputArguments" ParentNodeId="ns=1;i=6409" DataType="Argument" ValueRank="1" ArrayDimensions="1">
    <DisplayName>OutputArguments</DisplayName>
    <Description>What Correct returns.</Description>
    <References>
      <Reference ReferenceType="HasProperty" IsForward="false">ns=1;i=6409</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=68</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
    <Value>
      <ListOfExtensionObject xmlns="http://opcfoundation.org/UA/2008/02/Types.xsd">
        <ExtensionObject>
          <TypeId><Identifier>i=297</Identifier></TypeId>
          <Body>
            <Argument>
              <Name>Bias</Name>
              <DataType><Identifier>i=11</Identifier></DataType>
              <ValueRank>-1</ValueRank>
              <ArrayDimensions/>
              <Description><Text>The new bias.</Text></Description>
            </Argument>
          </Body>
        </ExtensionObject>
      </ListOfExtensionObject>
    </Value>
  </UAVariable>
  <UAObject NodeId="ns=1;i=6100" BrowseName="1:Health" ParentNodeId="ns=1;i=1001">
    <DisplayName>Health</DisplayName>
    <Description>How the inputs compare with the baseline. Only a model with a baseline has it.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=61</Reference>
      <Reference ReferenceType="HasModellingRule">i=80</Reference>
    </References>
  </UAObject>
  <UAVariable NodeId="ns=1;i=6101" BrowseName="1:Novelty" ParentNodeId="ns=1;i=6100" DataType="Double">
    <DisplayName>Novelty</DisplayName>
    <Description>The inputs' distance from the baseline. Of healthy runs, 99.5 % are at most 1.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6100</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6102" BrowseName="1:Unfamiliar" ParentNodeId="ns=1;i=6100" DataType="Boolean">
    <DisplayName>Unfamiliar</DisplayName>
    <Description>More than half of the last runs had a Novelty above 1.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6100</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6103" BrowseName="1:Suspect" ParentNodeId="ns=1;i=6100" DataType="String">
    <DisplayName>Suspect</DisplayName>
    <Description>The input that the others predict worst. Empty while Novelty is at most 1.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6100</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAObject NodeId="ns=1;i=6050" BrowseName="1:Diagnostics" ParentNodeId="ns=1;i=1001">
    <DisplayName>Diagnostics</DisplayName>
    <Description>Counters since the start. They wrap.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=61</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAObject>
  <UAVariable NodeId="ns=1;i=6051" BrowseName="1:CollectCount" ParentNodeId="ns=1;i=6050" DataType="UInt32">
    <DisplayName>CollectCount</DisplayName>
    <Description>The collects that stored a sample.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6050</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6052" BrowseName="1:MissedCollectCount" ParentNodeId="ns=1;i=6050" DataType="UInt32">
    <DisplayName>MissedCollectCount</DisplayName>
    <Description>The ticks of the collect timer that came too late.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6050</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6053" BrowseName="1:SupersededCount" ParentNodeId="ns=1;i=6050" DataType="UInt32">
    <DisplayName>SupersededCount</DisplayName>
    <Description>The waiting runs that a newer one replaced.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=6050</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAObject NodeId="ns=1;i=6054" BrowseName="1:Logs" ParentNodeId="ns=1;i=1001">
    <DisplayName>Logs</DisplayName>
    <Description>The finished logs, as files to download.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1001</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=61</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAObject>
  <UAObjectType NodeId="ns=1;i=1002" BrowseName="1:TensorType">
    <DisplayName>TensorType</DisplayName>
    <Description>The name, data type and shape of a tensor.</Description>
    <References>
      <Reference ReferenceType="HasSubtype" IsForward="false">i=58</Reference>
    </References>
  </UAObjectType>
  <UAVariable NodeId="ns=1;i=6055" BrowseName="1:Name" ParentNodeId="ns=1;i=1002" DataType="String">
    <DisplayName>Name</DisplayName>
    <Description>The tensor's name in the model.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1002</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6056" BrowseName="1:DataType" ParentNodeId="ns=1;i=1002" DataType="String">
    <DisplayName>DataType</DisplayName>
    <Description>The type of its elements, such as FLOAT.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1002</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6057" BrowseName="1:Shape" ParentNodeId="ns=1;i=1002" DataType="UInt32" ValueRank="1" ArrayDimensions="0">
    <DisplayName>Shape</DisplayName>
    <Description>Its dimensions; empty for a scalar. For an output, as the trial run gave them.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1002</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAObjectType NodeId="ns=1;i=1003" BrowseName="1:InputTensorType">
    <DisplayName>InputTensorType</DisplayName>
    <Description>A tensor that a model is fed.</Description>
    <References>
      <Reference ReferenceType="HasSubtype" IsForward="false">ns=1;i=1002</Reference>
    </References>
  </UAObjectType>
  <UAVariable NodeId="ns=1;i=6058" BrowseName="1:Fill" ParentNodeId="ns=1;i=1003" DataType="UInt32">
    <DisplayName>Fill</DisplayName>
    <Description>The rows in a time series so far. For other inputs, 1 once there is a value.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1003</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6059" BrowseName="1:LastFed" ParentNodeId="ns=1;i=1003" DataType="BaseDataType" ValueRank="1" ArrayDimensions="0">
    <DisplayName>LastFed</DisplayName>
    <Description>The tensor that the last run was fed, flattened.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1003</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6075" BrowseName="1:Names" ParentNodeId="ns=1;i=1003" DataType="String" ValueRank="1" ArrayDimensions="0">
    <DisplayName>Names</DisplayName>
    <Description>The name of each column, in an input that has features or a scaler.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1003</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=80</Reference>
    </References>
  </UAVariable>
  <UAObjectType NodeId="ns=1;i=1004" BrowseName="1:PlcLinkType">
    <DisplayName>PlcLinkType</DisplayName>
    <Description>A connection to a PLC's own OPC UA server.</Description>
    <References>
      <Reference ReferenceType="HasSubtype" IsForward="false">i=58</Reference>
    </References>
  </UAObjectType>
  <UAVariable NodeId="ns=1;i=6060" BrowseName="1:Connected" ParentNodeId="ns=1;i=1004" DataType="Boolean">
    <DisplayName>Connected</DisplayName>
    <Description>The PLC answers and, if it has a heartbeat, its program runs.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1004</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6061" BrowseName="1:Error" ParentNodeId="ns=1;i=1004" DataType="String">
    <DisplayName>Error</DisplayName>
    <Description>Empty, or one line that says what is wrong with the link or one of its tags.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1004</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6062" BrowseName="1:ReconnectCount" ParentNodeId="ns=1;i=1004" DataType="UInt32">
    <DisplayName>ReconnectCount</DisplayName>
    <Description>How often the link has come back after it was lost.</Description>
    <References>
      <Reference ReferenceType="HasComponent" IsForward="false">ns=1;i=1004</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=63</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAObjectType NodeId="ns=1;i=1101" BrowseName="1:HasRunEventType">
    <DisplayName>HasRunEventType</DisplayName>
    <Description>A run has given values.</Description>
    <References>
      <Reference ReferenceType="HasSubtype" IsForward="false">i=2041</Reference>
    </References>
  </UAObjectType>
  <UAVariable NodeId="ns=1;i=6063" BrowseName="1:RunId" ParentNodeId="ns=1;i=1101" DataType="UInt32">
    <DisplayName>RunId</DisplayName>
    <Description>The number of the request.</Description>
    <References>
      <Reference ReferenceType="HasProperty" IsForward="false">ns=1;i=1101</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=68</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6064" BrowseName="1:RunDuration" ParentNodeId="ns=1;i=1101" DataType="UInt64">
    <DisplayName>RunDuration</DisplayName>
    <Description>The inference, in nanoseconds.</Description>
    <References>
      <Reference ReferenceType="HasProperty" IsForward="false">ns=1;i=1101</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=68</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6065" BrowseName="1:OutputNames" ParentNodeId="ns=1;i=1101" DataType="String" ValueRank="1" ArrayDimensions="0">
    <DisplayName>OutputNames</DisplayName>
    <Description>The outputs, in their configured order.</Description>
    <References>
      <Reference ReferenceType="HasProperty" IsForward="false">ns=1;i=1101</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=68</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6066" BrowseName="1:OutputValues" ParentNodeId="ns=1;i=1101" DataType="BaseDataType" ValueRank="1" ArrayDimensions="0">
    <DisplayName>OutputValues</DisplayName>
    <Description>Their values. One that is bad or large is null.</Description>
    <References>
      <Reference ReferenceType="HasProperty" IsForward="false">ns=1;i=1101</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=68</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAObjectType NodeId="ns=1;i=1102" BrowseName="1:ErrorEventType">
    <DisplayName>ErrorEventType</DisplayName>
    <Description>A run, a write to a PLC or a log has failed.</Description>
    <References>
      <Reference ReferenceType="HasSubtype" IsForward="false">i=2041</Reference>
    </References>
  </UAObjectType>
  <UAVariable NodeId="ns=1;i=6067" BrowseName="1:RunId" ParentNodeId="ns=1;i=1102" DataType="UInt32">
    <DisplayName>RunId</DisplayName>
    <Description>The number of the request.</Description>
    <References>
      <Reference ReferenceType="HasProperty" IsForward="false">ns=1;i=1102</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=68</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6068" BrowseName="1:ErrorCode" ParentNodeId="ns=1;i=1102" DataType="UInt16">
    <DisplayName>ErrorCode</DisplayName>
    <Description>As the model's ErrorCode, or 12 for LogFailed.</Description>
    <References>
      <Reference ReferenceType="HasProperty" IsForward="false">ns=1;i=1102</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=68</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAObjectType NodeId="ns=1;i=1103" BrowseName="1:ModelChangedEventType">
    <DisplayName>ModelChangedEventType</DisplayName>
    <Description>Reload or Rollback has switched the model.</Description>
    <References>
      <Reference ReferenceType="HasSubtype" IsForward="false">i=2041</Reference>
    </References>
  </UAObjectType>
  <UAVariable NodeId="ns=1;i=6069" BrowseName="1:OldDigest" ParentNodeId="ns=1;i=1103" DataType="String">
    <DisplayName>OldDigest</DisplayName>
    <Description>The SHA-256 of the version before.</Description>
    <References>
      <Reference ReferenceType="HasProperty" IsForward="false">ns=1;i=1103</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=68</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6070" BrowseName="1:NewDigest" ParentNodeId="ns=1;i=1103" DataType="String">
    <DisplayName>NewDigest</DisplayName>
    <Description>The SHA-256 of the version now served.</Description>
    <References>
      <Reference ReferenceType="HasProperty" IsForward="false">ns=1;i=1103</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=68</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6072" BrowseName="1:OldVersion" ParentNodeId="ns=1;i=1103" DataType="String">
    <DisplayName>OldVersion</DisplayName>
    <Description>Info.Version before.</Description>
    <References>
      <Reference ReferenceType="HasProperty" IsForward="false">ns=1;i=1103</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=68</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
  <UAVariable NodeId="ns=1;i=6073" BrowseName="1:NewVersion" ParentNodeId="ns=1;i=1103" DataType="String">
    <DisplayName>NewVersion</DisplayName>
    <Description>Info.Version now.</Description>
    <References>
      <Reference ReferenceType="HasProperty" IsForward="false">ns=1;i=1103</Reference>
      <Reference ReferenceType="HasTypeDefinition">i=68</Reference>
      <Reference ReferenceType="HasModellingRule">i=78</Reference>
    </References>
  </UAVariable>
</UANodeSet>
