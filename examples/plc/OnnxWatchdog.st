(* Says whether the outputs of a model in opcua-onnx may be used. Call it in every scan. *)
FUNCTION_BLOCK OnnxWatchdog
VAR_INPUT
    Count    : UDINT;         (* Pump.Commands.Heartbeat, or Pump.RunCount *)
    Quality  : UINT;          (* Pump.Quality *)
    MaxStill : TIME := T#3S;  (* three times the period of Count, which is 1 s for Heartbeat *)
END_VAR
VAR_OUTPUT
    Usable   : BOOL;
END_VAR
VAR
    Previous : UDINT;
    Started  : BOOL;
    Moved    : BOOL;
    Still    : TON;
END_VAR

(* A value that was there before the first scan proves nothing. *)
IF NOT Started THEN
    Previous := Count;
    Started := TRUE;
END_IF;
Still(IN := (Count = Previous), PT := MaxStill);
Moved := Moved OR (Count <> Previous);
Previous := Count;
Usable := Moved AND NOT Still.Q AND (Quality = 192);
END_FUNCTION_BLOCK
