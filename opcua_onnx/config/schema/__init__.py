"""Every key of the configuration, a file to each topic. The docstrings become the JSON Schema's help for editors.

A list is a tuple and a mapping is a Mapping, since a loaded configuration is frozen.
"""

from opcua_onnx.config.schema.alarms import Alarm
from opcua_onnx.config.schema.backends import Provider, Remote
from opcua_onnx.config.schema.formulas import Parameter, Scaler
from opcua_onnx.config.schema.inputs import Datapoint, Input, Layout
from opcua_onnx.config.schema.model import Logger, Model
from opcua_onnx.config.schema.outputs import Output
from opcua_onnx.config.schema.plcs import Heartbeat, Link, NodePart, Plc, PlcAddress, PlcSecurity
from opcua_onnx.config.schema.root import Document
from opcua_onnx.config.schema.server import Anonymous, History, Mode, Security, Server, Web
from opcua_onnx.config.schema.signals import Overflow, Signal
from opcua_onnx.config.schema.timing import Collect, Run

__all__ = [
    "Alarm",
    "Anonymous",
    "Collect",
    "Datapoint",
    "Document",
    "Heartbeat",
    "History",
    "Input",
    "Layout",
    "Link",
    "Logger",
    "Mode",
    "Model",
    "NodePart",
    "Output",
    "Overflow",
    "Parameter",
    "Plc",
    "PlcAddress",
    "PlcSecurity",
    "Provider",
    "Remote",
    "Run",
    "Scaler",
    "Security",
    "Server",
    "Signal",
    "Web",
]
