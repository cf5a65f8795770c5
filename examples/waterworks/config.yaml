# A water works with 40 pumps on 4 PLCs. docs/fleets.md says how to run it.
server:
  endpoint: opc.tcp://127.0.0.1:4840
  web: {listen: 127.0.0.1:8080}

models:
  Pump$id:
    forEach: pumps.csv
    file: ../models/cavitation.onnx
    collect: {every: 100ms, tolerateMissed: 0.2}
    run: {everyCollects: 10}
    maxGap: 1m                              # a short cut or a restart does not empty the window
    dataPoints: [{name: Running, dataType: BOOL}]
    active: {when: Running, after: 1s}      # a pump that stands is Idle, not faulty
    inputs:
      - type: timeSeries
        size: 20
        dataPoints: [{name: SuctionPressure, unit: bar}, {name: DischargePressure, unit: bar}]
    outputs: [{name: Risk, scale: 100, unit: "%", description: The risk of cavitation.}]
    link:
      plc: $plc
      read:
        Inputs.Running: nsu=urn:waterworks;s=Pump$id.Running
        Inputs.SuctionPressure: nsu=urn:waterworks;s=Pump$id.SuctionPressure
        Inputs.DischargePressure: nsu=urn:waterworks;s=Pump$id.DischargePressure
      write:
        Outputs.Risk: nsu=urn:waterworks;s=Pump$id.Risk
        Quality: nsu=urn:waterworks;s=Pump$id.Quality
        RunCount: nsu=urn:waterworks;s=Pump$id.RunCount

plcs:
  $name:
    forEach:
      - {name: Intake, port: 4851}
      - {name: Filters, port: 4852}
      - {name: Reservoir, port: 4853}
      - {name: Booster, port: 4854}
    endpoint: opc.tcp://127.0.0.1:$port
    security: {mode: None}
    heartbeat: {node: nsu=urn:waterworks;s=Program.Heartbeat}
