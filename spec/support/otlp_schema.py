"""Reads an OTLP request on stdin by OpenTelemetry's own schema, and prints it as that understood it.

An unknown key or a value of the wrong type is an error.
"""
import sys

from google.protobuf import json_format
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

request = json_format.Parse(sys.stdin.buffer.read(), ExportMetricsServiceRequest())
print(json_format.MessageToJson(request, use_integers_for_enums=True))
