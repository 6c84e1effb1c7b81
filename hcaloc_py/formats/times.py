"""Clock times as users write them."""

from datetime import UTC, datetime


def parse_time(text: str) -> datetime:
    """A time with no zone is in UTC. Raises ValueError."""
    time = datetime.fromisoformat(text)
    return time if time.tzinfo else time.replace(tzinfo=UTC)
