"""UpdateFeatures (KIP-584). `metadata/features.py` says what each level does."""

from mqhost.config.setting import quoted
from mqhost.metadata.features import FEATURE_LEVELS, FEATURES, Feature
from mqhost.observe.events import Event, EventKind
from mqhost.pacing import paced
from mqhost.protocol.api_error import ApiError
from mqhost.protocol.error_codes import ErrorCode
from mqhost.protocol.messages.update_features import (
    FeatureUpdateKey,
    UpdatableFeatureResult,
    UpdateFeaturesRequest,
    UpdateFeaturesResponse,
)
from mqhost.security.resources import Operation
from mqhost.server.context import Context
from mqhost.server.node_updates import NodeUpdate, update_nodes
from mqhost.server.registry import handles

UPGRADE, SAFE_DOWNGRADE, UNSAFE_DOWNGRADE = 1, 2, 3
_KNOWN = FEATURES | {"kraft.version": Feature(0, 0)}  # 0 is a quorum whose voters cannot change.


@handles(UpdateFeaturesRequest, versions=(0, 2))
async def update_features(context: Context, request: UpdateFeaturesRequest) -> UpdateFeaturesResponse:
    """All or nothing. v1 adds the kinds of downgrade and `validate_only`; v2 drops the list of results."""
    context.require_cluster(Operation.ALTER)
    asked = {each.feature: each async for each in paced(request.feature_updates)}

    async def decide(update: NodeUpdate) -> None:
        lowered, changes = update.read(FEATURE_LEVELS), []
        async for name, each in paced(asked.items()):
            if name not in _KNOWN:
                raise ApiError(ErrorCode.INVALID_UPDATE_VERSION, f"There is no feature {quoted(name)}.")
            feature, level = _KNOWN[name], each.max_version_level
            present = lowered.pop(name, feature.newest)
            if mistake := _find_mistake(each, feature, present):
                message = f"Cannot set the feature {quoted(name)} to level {level}: {mistake}."
                raise ApiError(ErrorCode.INVALID_UPDATE_VERSION, message)
            if level != feature.newest:
                lowered[name] = level
            if level != present:
                changes.append(f"{name} {present} to {level}")
        if not request.validate_only:
            event = Event(EventKind.SETTINGS_CHANGED, f"Feature levels: {', '.join(changes)}", context.cause)
            update.write(FEATURE_LEVELS, lowered, event)

    await update_nodes(context, decide)
    results = [UpdatableFeatureResult(feature=name) async for name in paced(asked)]
    return UpdateFeaturesResponse(error_message=None, results=results)


def _find_mistake(asked: FeatureUpdateKey, feature: Feature, present: int) -> str | None:
    level, kind = asked.max_version_level, asked.upgrade_type  # Kafka 4.4 ignores v0's `allow_downgrade`.
    if kind not in (UPGRADE, SAFE_DOWNGRADE, UNSAFE_DOWNGRADE):
        return f"{kind} is no kind of upgrade or downgrade"
    if not feature.oldest <= level <= feature.newest:
        return f"its levels are {feature.oldest} to {feature.newest}"
    if level < present and kind == UPGRADE:
        return f"it is at {present}, so ask for a downgrade"
    if level > present and kind != UPGRADE:
        return f"it is at {present}, so ask for an upgrade"
    if level < present and feature.why_fixed:
        return f"it stays at {present}, because {feature.why_fixed}"
    return None
