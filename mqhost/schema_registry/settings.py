"""Reading and changing the config and the mode of a *scope*: a subject, or a whole context.

A subject with no setting of its own follows its context's. The mode says what may be written:

    READWRITE            the default
    READONLY             nothing, unless a subject has a mode of its own
    READONLY_OVERRIDE    nothing, whatever its subjects' modes
    IMPORT               schemas with the ids and versions that they had elsewhere, unchecked
"""

from mqhost.schema_registry import subjects
from mqhost.schema_registry.config import Config
from mqhost.schema_registry.errors import Code, Refusal, no_subject, quoted
from mqhost.schema_registry.store import records
from mqhost.schema_registry.store.state import IMPORT, MODES, READONLY, READONLY_OVERRIDE, State
from mqhost.schema_registry.store.store import Change


def require_writable(mode: str, scope: str) -> None:
    if mode in (READONLY, READONLY_OVERRIDE):
        named = f"Subject {quoted(scope)}" if scope else "The registry"
        raise Refusal(Code.NOT_PERMITTED, f"{named} is in read-only mode.")


def get_config(state: State, scope: str, *, inherited: bool) -> Config:
    if scope and not inherited and scope not in state.configs:
        message = f"Subject {quoted(scope)} does not have subject-level compatibility configured"
        raise Refusal(Code.SUBJECT_HAS_NO_CONFIG, message)
    return state.config_in_force(scope)


def update_config(state: State, scope: str, given: Config) -> Change[Config]:
    subjects.check_name(scope, may_be_context=True)
    if given.validate_fields:
        raise Refusal(Code.UNPROCESSABLE, "mqhost does not check reserved fields: leave validateFields out.")
    require_writable(state.mode_in_force(scope), scope)
    merged = state.configs.get(scope, Config()).under(given)
    return Change(merged, [records.config_record(scope, merged)])


def delete_config(state: State, scope: str) -> Change[Config]:
    if scope and scope not in state.configs:
        raise no_subject(scope)
    require_writable(state.mode_in_force(scope), scope)
    return Change(state.config_in_force(scope), [records.config_record(scope, None)])


def get_mode(state: State, scope: str, *, inherited: bool) -> str:
    if inherited or not scope:
        return state.mode_in_force(scope)
    if scope not in state.modes:
        message = f"Subject {quoted(scope)} does not have subject-level mode configured"
        raise Refusal(Code.SUBJECT_HAS_NO_MODE, message)
    return state.modes[scope]


def set_mode(state: State, scope: str, mode: str, *, force: bool) -> Change[str]:
    subjects.check_name(scope, may_be_context=True)
    if mode not in MODES:
        raise Refusal(Code.INVALID_MODE, f"Invalid mode. Valid values are {', '.join(MODES)}.")
    if mode == IMPORT and not force and state.mode_in_force(scope) != IMPORT:
        prefix = subjects.EVERY_CONTEXT if scope == subjects.GLOBAL_SCOPE else scope
        if any(map(state.versions, [scope] if subjects.split(scope)[1] else state.subjects(prefix))):
            raise Refusal(Code.NOT_PERMITTED, "Cannot import since found existing subjects. Add force=true.")
    return Change(mode, [records.mode_record(scope, mode)])


def delete_mode(state: State, scope: str) -> Change[str]:
    if scope and scope not in state.modes:
        raise no_subject(scope)
    return Change(get_mode(state, scope, inherited=False), [records.mode_record(scope, None)])
