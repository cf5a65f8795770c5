from opcua_onnx.cli import main

main()
