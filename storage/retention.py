"""Which earlier versions a commit keeps."""

from streamrec.settings.retention import RetentionSettings
from streamrec.storage.commits import Commit

DAY = 86_400


def make_landmarks(draft: Commit, *versions: int) -> None:
    """Keep these earlier versions as long as those that a person made."""
    draft.kept = tuple(
        kept.model_copy(update={"landmark": True}) if kept.version in versions else kept
        for kept in draft.kept
    )


def past_horizon(commit: Commit, now: float) -> float:
    """A commit's horizon. One in the future came from a wrong clock, and must not lock writers out."""
    return commit.horizon if commit.horizon <= now else 0


def retire(draft: Commit, now: float) -> None:
    """Date a draft, drop the versions that it need not keep, and move its horizon.

    The version that was the latest at the horizon stays. So whatever a later version names is either
    named by that one too or younger than the horizon, and is safe from `upkeep.sweep` while it is read.
    """
    policy = RetentionSettings.model_validate(draft.settings.get("retention", {}))
    draft.time = now
    grace = policy.grace_seconds
    boundary = now // grace * grace
    moments = [boundary - grace, boundary, *((now // DAY - back) * DAY for back in range(policy.days))]
    earlier = [kept if kept.until else kept.model_copy(update={"until": now}) for kept in draft.kept]
    landmarks = [kept for kept in earlier if kept.landmark and kept.until > now - policy.days * DAY]
    draft.kept = tuple(
        kept
        for kept in earlier
        if kept.version > draft.version - policy.versions
        or kept in landmarks[1 - policy.versions :]  # a watcher's many commits do not crowd these out
        or any(kept.time < moment <= kept.until for moment in moments)
    )
    draft.horizon = max(past_horizon(draft, now), boundary - grace)
