# yaml-language-server: $schema=config.schema.json
#
# The demo: three small models on a simulated pump. `opcua-onnx demo` serves this file, and starts the pump beside it
# as an OPC UA server of its own, in the place of a PLC. docs/configuration.md has every key.
# `opcua-onnx serve` starts no pump. For a plant, begin in another folder with `opcua-onnx init MODEL.onnx`.

server:
  endpoint: opc.tcp://127.0.0.1:4840    # any address but loopback needs a `security` section
  web: {listen: "127.0.0.1:8080"}       # the status page, /metrics and /healthz
  history: {keep: 30d}                  # for HistoryRead, trends and `opcua-onnx history`

models:
  # Scalar input: five values form one tensor, in this order.
  Efficiency:
    file: examples/models/efficiency.onnx
    collect: {every: 500ms}             # without `collect` and `run`, clients call Collect and Run
    run: {everyCollects: 1}
    maxAge: 2s                          # an older result is Overdue
    inputs:
      - type: scalar
        dataPoints:
          - {name: Speed, unit: rpm, range: [2300, 2950]}    # outside its range, the result is Uncertain
          - {name: Flow, unit: m3/h}
          - {name: SuctionPressure, unit: bar}
          - {name: DischargePressure, unit: bar}
          - {name: Power, unit: kW}
    outputs:
      - {name: Efficiency, index: 0, unit: "%", range: [0, 100], description: The pump's estimated efficiency.}

  # Array input: a whole burst of vibration samples in one variable. Formulas compute what the model is fed.
  Bearing:
    file: examples/models/bearing.onnx
    collect: {every: 500ms}
    run: {everyCollects: 1}
    maxAge: 2s
    inputs:
      - type: array
        size: 256
        dataPoints:
          - {name: Vibration, unit: m/s2}
        let:
          power: abs(rfft(Vibration * hanning(256))) ** 2
          f: rfftfreq(256, 1 / 5000)
          noise: log(mean(power[(f > 200) & (abs(f - 1600) > 500)]))
        features:
          Ringing: log(mean(power[abs(f - 1600) < 250])) - noise    # the housing rings at 1,600 Hz
          Noise: noise
    outputs:
      - {name: Damage, transform: softmax, index: 1, scale: 100, unit: "%", range: [0, 100]}
      - {name: State, transform: argmax, labels: [healthy, damaged]}

  # Time-series input: each collect adds a row to a sliding window of two seconds.
  Cavitation:
    file: examples/models/cavitation.onnx
    collect: {every: 100ms, tolerateMissed: 0.2}             # the rate that the model was trained on
    run: {everyCollects: 5}
    maxAge: 2s
    inputs:
      - type: timeSeries
        size: 20
        dataPoints:
          - {name: SuctionPressure, unit: bar}
          - {name: DischargePressure, unit: bar}
    outputs:
      - {name: Risk, scale: 100, unit: "%", range: [0, 100]}
      - name: Alarm
        above: 0.8
        hysteresis: 0.3
        alarm: {severity: 700, message: The pump is cavitating}    # an operator acknowledges it: see docs/alarms.md

plcs:
  Pump:
    endpoint: opc.tcp://127.0.0.1:4841
    security: {mode: None}              # a real PLC: {mode: SignAndEncrypt, user: ml, passwordEnv: PUMP_PASSWORD}
    timeout: 2s
    heartbeat: {node: nsu=urn:opcua-onnx:pump;s=Pump.Heartbeat, maxAge: 2s}
    read:                               # `opcua-onnx browse Pump` lists these addresses
      Efficiency.Inputs.Speed: nsu=urn:opcua-onnx:pump;s=Pump.Speed
      Efficiency.Inputs.Flow: nsu=urn:opcua-onnx:pump;s=Pump.Flow
      Efficiency.Inputs.SuctionPressure: nsu=urn:opcua-onnx:pump;s=Pump.SuctionPressure
      Efficiency.Inputs.DischargePressure: nsu=urn:opcua-onnx:pump;s=Pump.DischargePressure
      Efficiency.Inputs.Power: nsu=urn:opcua-onnx:pump;s=Pump.Power
      Bearing.Inputs.Vibration: nsu=urn:opcua-onnx:pump;s=Pump.Vibration
      Cavitation.Inputs.SuctionPressure: nsu=urn:opcua-onnx:pump;s=Pump.SuctionPressure
      Cavitation.Inputs.DischargePressure: nsu=urn:opcua-onnx:pump;s=Pump.DischargePressure
    write:                              # each result goes with its Quality, and a counter for the PLC to watch
      Efficiency.Outputs.Efficiency: nsu=urn:opcua-onnx:pump;s=Results.Efficiency
      Efficiency.Quality: nsu=urn:opcua-onnx:pump;s=Results.EfficiencyQuality
      Efficiency.RunCount: nsu=urn:opcua-onnx:pump;s=Results.EfficiencyRunCount
      Bearing.Outputs.Damage: nsu=urn:opcua-onnx:pump;s=Results.BearingDamage
      Bearing.Quality: nsu=urn:opcua-onnx:pump;s=Results.BearingQuality
      Bearing.RunCount: nsu=urn:opcua-onnx:pump;s=Results.BearingRunCount
      Cavitation.Outputs.Alarm: nsu=urn:opcua-onnx:pump;s=Results.CavitationAlarm
      Cavitation.Quality: nsu=urn:opcua-onnx:pump;s=Results.CavitationQuality
      Cavitation.RunCount: nsu=urn:opcua-onnx:pump;s=Results.CavitationRunCount
