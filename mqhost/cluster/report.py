"""What a failed test's report says of its cluster and its apps, as titled sections of text."""

from mqhost.bus.messages.observer import GetSnapshot
from mqhost.cluster.apps import App
from mqhost.cluster.session import Session
from mqhost.errors import MqhostError
from mqhost.text import clock_time, safe_text

_REPORTED_EVENTS = 40
_REPORTED_APP_LINES = 200


def cluster_sections(session: Session, after_event: int = 0) -> dict[str, str]:
    try:
        snapshot, events = session.call(GetSnapshot(), 5), session.events(after_event)
    except MqhostError as error:
        return {"events": str(error)}
    # A broker's death changes every internal partition too, which would crowd the app's own out.
    events = [event for event in events if not (event.topic or "").startswith("__")]
    lines = {
        "events": [
            f"{clock_time(event.time_ms, milliseconds=True)}  {event}" for event in events[-_REPORTED_EVENTS:]
        ],
        "findings": list(map(str, snapshot.findings)),
    }
    return {title: safe_text("\n".join(own), keep="\n") for title, own in lines.items() if own}


def app_section(app: App) -> str:
    lines, code = app.output.splitlines(), app.exit_code
    if len(lines) > _REPORTED_APP_LINES:
        lines = ["[earlier lines are left out]", *lines[-_REPORTED_APP_LINES:]]
    if code is None:
        state = "still running"
    else:
        state = f"ended by signal {-code}" if code < 0 else f"exited with status {code}"
    return safe_text("\n".join([f"$ {app.command}", *lines, f"[{state}]"]), keep="\n\t")
