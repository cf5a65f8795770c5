(* Asks opcua-onnx for one result, by Request and Ack. Call it in every scan.
   A server that has died cannot lower Quality, so run OnnxWatchdog beside it. *)
FUNCTION_BLOCK OnnxHandshake
VAR_INPUT
    Start   : BOOL;          (* asks when not Busy, with the model's inputs already in their tags *)
    Ack     : UDINT;         (* Pump.Commands.Ack *)
    Quality : UINT;          (* Pump.Quality *)
    Result  : REAL;          (* Pump.Outputs.Wear *)
    MaxWait : TIME := T#2S;  (* for the Ack *)
END_VAR
VAR_OUTPUT
    Request : UDINT;         (* Pump.Commands.Request *)
    Busy    : BOOL;
    Valid   : BOOL;          (* Value answers the last Start, and the server still says that it is good *)
    Failed  : BOOL;          (* the last Start got no good result in time *)
    Value   : REAL;
END_VAR
VAR
    State   : INT := 0;
    Number  : UDINT;
    Waiting : TON;
END_VAR

Waiting(IN := (State = 2), PT := MaxWait);
CASE State OF
0:  (* After a restart or a timeout, no earlier Ack may pass for a new one. *)
    Request := 0;
    IF Ack = 0 THEN
        State := 1;
    END_IF;
1:  (* Idle. *)
    IF Start THEN
        IF Number = 4294967295 THEN
            Number := 0;
        END_IF;
        Number := Number + 1;
        Request := Number;
        Valid := FALSE;
        Failed := FALSE;
        State := 2;
    END_IF;
2:  (* Waiting for the Ack. *)
    IF Ack = Request THEN
        Valid := (Quality = 192);
        Failed := NOT Valid;
        IF Valid THEN
            Value := Result;
        END_IF;
        State := 1;
    ELSIF Waiting.Q THEN
        Failed := TRUE;
        State := 0;
    END_IF;
END_CASE;

(* A withdrawn result stays withdrawn. With another Ack, Quality is that of another run. *)
Valid := Valid AND (Quality = 192) AND (Ack = Request);
Busy := (State <> 1);
END_FUNCTION_BLOCK
