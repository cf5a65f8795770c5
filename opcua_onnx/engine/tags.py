"""The tags that every model has, by the paths under which nodes and links show them."""

from opcua_onnx.core.model import Model
from opcua_onnx.core.tag import Tag
from opcua_onnx.loading.models import Loaded


class Info:
    """The tags that say which version is served."""

    def __init__(self, now: int) -> None:
        self.file, self.digest, self.version, self.provider = (Tag("", now) for _ in range(4))
        self.loaded_at = Tag(0, now)

    def show(self, loaded: Loaded, now: int) -> None:
        info = loaded.backend.info
        for tag, value in ((self.file, info.file), (self.digest, info.digest), (self.provider, info.provider)):
            tag.update(value, now)
        self.version.update(loaded.version.digest, now)
        self.loaded_at.update(now, now)


def status_tags(model: Model, info: Info, heartbeat: Tag) -> dict[str, Tag]:
    publisher, handshake = model.publisher, model.handshake
    return {
        "Quality": publisher.quality,
        "ErrorCode": publisher.error_code,
        "Error": publisher.error,
        "Warning": model.warnings.tag,
        "UpdateTime": publisher.update_time,
        "ChangeTime": publisher.change_time,
        "RunDuration": publisher.run_duration,
        "SampleCount": model.logger.sample_count,
        "Ready": publisher.ready,
        "Busy": publisher.busy,
        "RunId": publisher.run_id,
        "RunCount": publisher.run_count,
        "ErrorCount": publisher.error_count,
        "Commands.Request": handshake.request,
        "Commands.Ack": handshake.ack,
        "Commands.CollectRequest": handshake.collect_request,
        "Commands.ResetRequest": handshake.reset_request,
        "Commands.Trigger": handshake.trigger,
        "Commands.Done": handshake.done,
        "Commands.Heartbeat": heartbeat,
        "Info.File": info.file,
        "Info.Digest": info.digest,
        "Info.Version": info.version,
        "Info.Provider": info.provider,
        "Info.LoadedAt": info.loaded_at,
        "Diagnostics.CollectCount": publisher.collect_count,
        "Diagnostics.MissedCollectCount": publisher.missed_count,
        "Diagnostics.SupersededCount": publisher.superseded_count,
        **(model.health.tags if model.health else {}),
    }
