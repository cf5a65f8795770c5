server:
  endpoint: opc.tcp://127.0.0.1:36959
  security:
    modes:
    - None
    - SignAndEncrypt
    anonymous: observer
  web:
    listen: 127.0.0.1:33857
models:
  Pump:
    file: pump.onnx
    inputs:
    - dataPoints:
      - A
      - B
    outputs:
    - name: X
      index: 0
    - name: Y
      index: 1
  Press:
    file: window.onnx
    inputs:
    - type: timeSeries
      size: 3
      dataPoints:
      - name: P
        unit: bar
        range:
        - 0
        - 9
      - T
    outputs:
    - name: Force
      index: 0
      unit: kN
    - name: High
      index: 1
      above: 1
    - name: All
  Linked:
    file: press.onnx
    inputs:
    - dataPoints:
      - A
      - B
    outputs:
    - name: X
      index: 0
    - name: Y
      index: 1
  Remote:
    remote:
      url: http://127.0.0.1:38229
      model: m
    inputs:
    - dataPoints:
      - A
      - B
    outputs:
    - name: X
      index: 0
    - name: Y
      index: 1
plcs:
  Line:
    endpoint: opc.tcp://127.0.0.1:36959
    security:
      mode: None
    read:
      Linked.Inputs.A: ns=3;s=Pump.RunCount
